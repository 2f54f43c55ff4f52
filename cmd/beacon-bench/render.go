//go:build linux

package main

import (
	"fmt"
	"os"

	"github.com/beacon/beacon/bench"
)

type renderVerb struct {
	Files []string `arg:"" help:"Results that --json saved. Where they have the same row, the later one wins."`
	SVG   string   `name:"svg" help:"Also draw the rows that have a target." placeholder:"FILE"`
}

func (*renderVerb) Help() string {
	return `Example:

  beacon-bench render bin/bench.json bin/bench-scale.json --svg docs/performance.svg`
}

func (v *renderVerb) Run() error {
	report, err := bench.ReadReports(v.Files...)
	if err != nil {
		return err
	}
	fmt.Print(report.Markdown())
	if v.SVG == "" {
		return nil
	}
	return os.WriteFile(v.SVG, []byte(report.Chart()), 0o644)
}
