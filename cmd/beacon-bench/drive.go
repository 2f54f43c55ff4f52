//go:build linux

package main

import (
	"context"
	"os"

	"github.com/beacon/beacon/bench"
)

type driveVerb struct {
	Trial  bench.Trial `embed:""`
	Output output      `embed:""`
}

func (*driveVerb) Help() string {
	return `The workloads:

  publish   New Tells between random mailboxes
  catch-up  The first 100 Tells of a random mailbox that holds mail
  wake      From sending a Tell until a parked poll has it
  mix       Two Tells, a read and an ack in turn; a started beacon also expires them

Examples:

  beacon-bench drive publish --rate 20000 --duration 10s --peers valkey
  beacon-bench drive mix --skewed --connect-each
  beacon-bench drive wake --server 127.0.0.1:50011 --coins bench-coins`
}

func (v *driveVerb) Run(ctx context.Context) error {
	v.Trial.Progress = os.Stderr
	return v.Output.deliver(ctx, v.Trial.Run)
}
