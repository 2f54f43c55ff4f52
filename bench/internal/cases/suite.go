//go:build linux

package cases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/beacon/beacon/bench/internal/report"
)

// The sets of cases.
const quick, large, all = "quick", "large", "all"

type benchCase struct {
	name, set, about string
	run              func(*suite, context.Context) error
}

// catalogue is in running order, in which the shared stores only grow.
var catalogue = []benchCase{
	{"publish", quick, "Durable Tells a second on many connections", (*suite).publish},
	{"publish-one", quick, "The same on one connection", (*suite).publishOne},
	{"connect", quick, "The same with a connection for each Tell", (*suite).connect},
	{"wake", quick, "Publish-to-wake latency among parked polls", (*suite).wake},
	{"mix", quick, "Tells, reads and acks together, with the reaper running", (*suite).mix},
	{"parked", quick, "Memory for a poll parked on a socket", (*suite).parked},
	{"waiters", quick, "Memory for a waiter on the engine", (*suite).waiters},
	{"deep", quick, "A full mailbox against an empty one", (*suite).deep},
	{"read-small", quick, "Catch-up reads a second at --small-tells", (*suite).readSmall},
	{"memory", quick, "Resident memory at --tells", (*suite).memory},
	{"read", quick, "Catch-up reads a second at --tells", (*suite).read},
	{"disk", large, "Disk for a Tell, before and after compression", (*suite).disk},
	{"cold", large, "Reads from compressed segments", (*suite).cold},
	{"restart", quick, "Kill to first answer at --tells", (*suite).restart},
	{"rebuild", large, "Tells a second through beacon rebuild", (*suite).rebuild},
	{"steady", large, "Expiring as fast as publishing, over five windows", (*suite).steady},
	{"scale", large, "Publishing, reads, memory and restart at --scale-tells", (*suite).scale},
}

// Describe lists the cases with their sets, one a line.
func Describe() string {
	var list strings.Builder
	for _, c := range catalogue {
		fmt.Fprintf(&list, "  %-12s %-6s %s\n", c.name, c.set, c.about)
	}
	return list.String()
}

// suite runs cases, and keeps what later ones use again.
type suite struct {
	*runner
	sizes    *Suite
	restarts map[string]report.Figure // At sizes.Tells.
}

// Run measures the selected cases. It goes on after one fails, and whatever the error, a report
// that is not nil holds all that was measured.
func (o *Suite) Run(ctx context.Context) (*report.Report, error) {
	selected, err := selectCases(o.Cases)
	if err = errors.Join(err, o.check()); err != nil {
		return nil, err
	}
	r, err := newRunner(o.Options, o, true)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.keys.Issue(o.Mailboxes); err != nil {
		return nil, err
	}
	s := &suite{runner: r, sizes: o, restarts: map[string]report.Figure{}}
	var failures []error
	for _, c := range selected {
		r.current = c.name
		err := c.run(s, ctx)
		if ctx.Err() != nil {
			return &r.report, errors.Join(append(failures, fmt.Errorf("interrupted in case %s", c.name))...)
		}
		if err != nil {
			r.say("failed: %v", err)
			failures = append(failures, fmt.Errorf("case %s: %w", c.name, err))
		}
		r.closeStores(func(s *store) bool { return !s.shared || err != nil })
	}
	return &r.report, errors.Join(failures...)
}

func selectCases(names []string) ([]benchCase, error) {
	matches := func(c benchCase, name string) bool { return name == c.name || name == c.set || name == all }
	for _, name := range names {
		if !slices.ContainsFunc(catalogue, func(c benchCase) bool { return matches(c, name) }) {
			return nil, fmt.Errorf("there is no case %q. Name all, a set or any of these:\n%s", name, strings.TrimRight(Describe(), "\n"))
		}
	}
	return slices.DeleteFunc(slices.Clone(catalogue), func(c benchCase) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return matches(c, name) })
	}), nil
}
