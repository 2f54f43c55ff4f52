//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/beacon/beacon/bench"
)

// output is where a measuring verb's results go.
type output struct {
	JSON string `name:"json" help:"Also save the results as JSON; - prints them instead of the tables." placeholder:"FILE"`
}

// deliver prints what was measured, even if the rest failed or was interrupted.
func (o output) deliver(ctx context.Context, measure func(context.Context) (*bench.Report, error)) error {
	if _, err := os.Stat(filepath.Dir(o.JSON)); err != nil { // Before the minutes are spent.
		return fmt.Errorf("--json %s: %w", o.JSON, err)
	}
	report, err := measure(ctx)
	if report == nil || len(report.Rows)+len(report.Runs) == 0 {
		return err
	}
	if o.JSON == "-" {
		text, jsonErr := report.JSON()
		fmt.Print(string(text))
		return errors.Join(err, jsonErr)
	}
	err = errors.Join(err, o.save(report))
	fmt.Print(report.Text())
	return err
}

// save writes the report to the file, if one was named.
func (o output) save(report *bench.Report) error {
	if o.JSON == "" || o.JSON == "-" {
		return nil
	}
	text, err := report.JSON()
	if err != nil {
		return err
	}
	return os.WriteFile(o.JSON, text, 0o644)
}
