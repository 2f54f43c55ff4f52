//go:build linux

package cases

import (
	"context"
	"fmt"

	"github.com/beacon/beacon/bench/internal/load"
	"github.com/beacon/beacon/bench/internal/peer"
	"github.com/beacon/beacon/bench/internal/report"
)

const raidaRecipients = 10

// raida sets a beacon with mail in all the mailboxes of a RAIDA against one that started empty.
func (s *suite) raida(ctx context.Context) error {
	s.say("issuing %s mailboxes", number(s.sizes.RaidaMailboxes))
	if err := s.keys.Issue(s.sizes.RaidaMailboxes); err != nil {
		return err
	}
	stores, err := s.fresh(ctx, peer.Setup{}, beacon, beacon)
	if err != nil {
		return err
	}
	b := stores[0]
	empty := stores[1]
	b.ledger.Mailboxes = s.sizes.RaidaMailboxes
	empty.label = "a nearly empty store"
	s.say("loading %s Tells of %d recipients", number(s.sizes.RaidaTells), raidaRecipients)
	run, err := b.drive(ctx, job{workload: always(b.ledger.PublishTo(raidaRecipients)), Shape: loading, count: s.sizes.RaidaTells})
	if err == nil {
		b.record("load", run)
		err = b.settle(ctx)
	}
	if err != nil {
		return b.blame(err)
	}
	among := fmt.Sprintf(" among %s mailboxes", number(s.sizes.RaidaMailboxes))

	j := s.readJob()
	j.workload = func(st *store) load.Workload { return st.ledger.Status }
	got, err := s.compete(ctx, "status", stores, j)
	if err != nil {
		return err
	}
	s.compare("status", "Status"+among, got, throughput, beacon, rival{empty.label, 0.5})
	s.compare("own", "Own memory"+among, got, ownMemory, beacon, rival{})
	s.compare("memory", "Memory with mapped files"+among, got, residentMemory, beacon, rival{})

	got, err = s.publishBeside(ctx, b, empty, 4)
	if err != nil {
		return err
	}
	s.compare("publish", "Durable Tells"+among, got, throughput, beacon, rival{empty.label, 0.6})
	return s.firstTells(ctx, b, got.figure(beacon, report.Throughput), among)
}

// firstTells kills the beacon, and publishes from the moment that it answers again.
func (s *suite) firstTells(ctx context.Context, b *store, settled report.Figure, among string) error {
	defer s.withoutProfile()()
	j := s.publishJob()
	j.count = min(40_000, s.sizes.RaidaTells)
	var starts []float64
	got, err := s.measure(ctx, "publish after a kill", []*store{b}, func(*store) (report.Run, error) {
		took, err := b.timeRestart(ctx)
		if err != nil {
			return report.Run{}, err
		}
		starts = append(starts, float64(took.Microseconds()))
		return b.drive(ctx, j)
	})
	if err != nil {
		return err
	}
	if err := b.readBack(ctx, b.witnesses); err != nil {
		return b.blame(err)
	}
	settled.Of = "the settled rate"
	s.row("first", fmt.Sprintf("The first %s Tells after a restart%s", number(j.count), among), report.PerSecond, got.figure(beacon, report.Throughput), settled, 0.5)
	s.row("restart", "Kill to first answer"+among, report.Microseconds, report.NewFigure(beacon, starts...), report.Figure{}, 0)
	return nil
}
