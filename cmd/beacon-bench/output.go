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
	text, jsonErr := report.JSON()
	if o.JSON == "-" {
		fmt.Print(string(text))
		return errors.Join(err, jsonErr)
	}
	if o.JSON != "" && jsonErr == nil {
		jsonErr = os.WriteFile(o.JSON, text, 0o644)
	}
	fmt.Print(report.Text())
	return errors.Join(err, jsonErr)
}
