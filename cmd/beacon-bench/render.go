//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/beacon/beacon/bench"
)

type renderVerb struct {
	Files []string `arg:"" help:"Results that --json saved. Where they have the same row, the later one wins."`
	Page  []string `help:"Rewrite the marked tables of this Markdown page, instead of printing all. Repeatable." sep:"none" placeholder:"FILE"`
	SVG   string   `name:"svg" help:"Also draw the rows that compare two figures; with --page, those of the summary." placeholder:"FILE"`
}

func (*renderVerb) Help() string {
	return `Examples:

  beacon-bench render bin/bench.json bin/bench-scale.json
  beacon-bench render bin/bench*.json --page docs/performance.md --svg docs/performance.svg`
}

func (v *renderVerb) Run() error {
	report, err := bench.ReadReports(v.Files...)
	if err != nil {
		return err
	}
	drawn := report
	if len(v.Page) == 0 {
		fmt.Print(report.Markdown())
	} else {
		drawn, err = fillPages(report, v.Page)
		if err != nil {
			return err
		}
	}
	if v.SVG == "" {
		return nil
	}
	return os.WriteFile(v.SVG, []byte(drawn.Chart()), 0o644)
}

// fillPages returns the rows of the pages' summaries.
func fillPages(report *bench.Report, paths []string) (*bench.Report, error) {
	var summary bench.Report
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		page, err := report.Fill(string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if len(page.Missing) > 0 {
			fmt.Fprintf(os.Stderr, "beacon-bench: warning: %s leaves out what was not measured: %s\n", path, strings.Join(page.Missing, " "))
		}
		if err := os.WriteFile(path, []byte(page.Text), 0o644); err != nil {
			return nil, err
		}
		summary.Rows = append(summary.Rows, page.Summary.Rows...)
	}
	return &summary, nil
}
