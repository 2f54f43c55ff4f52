//go:build linux

package cases

import (
	"context"
	"fmt"
	"slices"

	"github.com/beacon/beacon/bench/internal/load"
	"github.com/beacon/beacon/bench/internal/peer"
	"github.com/beacon/beacon/bench/internal/report"
)

// sharedStore returns the store that an earlier case left under the label, or nil.
func (s *suite) sharedStore(label string) *store {
	if i := slices.IndexFunc(s.stores, func(s *store) bool { return s.shared && s.label == label }); i >= 0 {
		return s.stores[i]
	}
	return nil
}

// loaded returns the shared stores of those named that take part, each with at least that many Tells.
func (s *suite) loaded(ctx context.Context, tells int, names ...string) (stores []*store, err error) {
	for _, name := range names {
		if s.peers[name] == nil {
			continue
		}
		st := s.sharedStore(name)
		if st == nil {
			if st, err = s.start(ctx, name, s.newDir(name), peer.Setup{}); err != nil {
				return nil, err
			}
			st.shared = true
		}
		if err := st.fill(ctx, tells); err != nil {
			return nil, err
		}
		stores = append(stores, st)
	}
	return stores, nil
}

func (s *suite) readJob() job {
	return job{Shape: load.Shape{Connections: s.sizes.ReadConnections}, cached: true, workload: func(st *store) load.Workload {
		if s.sizes.ReadEmpty {
			return st.ledger.CatchUpAny
		}
		return st.ledger.CatchUp
	}}
}

func (s *suite) catchUp(ctx context.Context, tells int, target float64) (results, error) {
	stores, err := s.loaded(ctx, tells, beacon, valkey)
	if err != nil {
		return nil, err
	}
	got, err := s.compete(ctx, "catch up", stores, s.readJob())
	if err == nil {
		measure := fmt.Sprintf("Catch-up reads at %s Tells, %d connections", number(stores[0].ledger.Tells), s.sizes.ReadConnections)
		s.row(valkey, measure, report.PerSecond, got.figure(beacon, report.Throughput), got.figure(valkey, report.Throughput), target)
	}
	return got, err
}

func (s *suite) readSmall(ctx context.Context) error {
	_, err := s.catchUp(ctx, min(s.sizes.SmallTells, s.sizes.Tells), 0.8)
	return err
}

const memoryTarget = 1.0 / 15

func (s *suite) read(ctx context.Context) error {
	got, err := s.catchUp(ctx, s.sizes.Tells, 0.5)
	if err == nil {
		measure := fmt.Sprintf("Resident memory while reading at %s Tells", number(s.sizes.Tells))
		s.row("memory", measure, report.Bytes, got.figure(beacon, report.Resident), got.figure(valkey, report.Resident), memoryTarget)
	}
	return err
}

func (s *suite) memory(ctx context.Context) error {
	stores, err := s.loaded(ctx, s.sizes.Tells, beacon, valkey)
	if err != nil {
		return err
	}
	other := report.NewFigure(valkey)
	if len(stores) > 1 {
		other = report.NewFigure(valkey, stores[1].resident)
	}
	measure := fmt.Sprintf("Resident memory after loading %s Tells", number(s.sizes.Tells))
	s.row(valkey, measure, report.Bytes, report.NewFigure(beacon, stores[0].resident), other, memoryTarget)
	return nil
}

func (s *suite) restart(ctx context.Context) error {
	stores, err := s.loaded(ctx, s.sizes.Tells, beacon, valkey)
	if err != nil {
		return err
	}
	if s.restarts, err = s.killAndRestart(ctx, stores); err == nil {
		measure := fmt.Sprintf("Kill to first answer at %s Tells", number(s.sizes.Tells))
		s.row(valkey, measure, report.Microseconds, s.restarts[beacon], s.restarts[valkey], 1.0/15)
	}
	return err
}

// killAndRestart publishes a fiftieth more before each kill. Otherwise every restart but the first
// would find no tail to replay.
func (s *suite) killAndRestart(ctx context.Context, stores []*store) (map[string]report.Figure, error) {
	samples := map[string][]float64{}
	err := s.turns(stores, func(st *store) error {
		if _, err := st.drive(ctx, job{workload: publishing, Shape: loading, count: 1 + s.sizes.Tells/50}); err != nil {
			return err
		}
		took, err := st.restart(ctx)
		if err == nil {
			samples[st.label] = append(samples[st.label], float64(took.Microseconds()))
			s.say("%s answered %s after the kill", st.label, report.Microseconds.Format(float64(took.Microseconds())))
		}
		return err
	})
	return map[string]report.Figure{beacon: report.NewFigure(beacon, samples[beacon]...), valkey: report.NewFigure(valkey, samples[valkey]...)}, err
}

func (s *suite) rebuild(ctx context.Context) error {
	stores, err := s.loaded(ctx, s.sizes.Tells, beacon)
	if err != nil {
		return err
	}
	b := stores[0]
	b.Stop()
	var rates []float64
	for range s.Rounds {
		took, err := b.Rebuild(ctx)
		if err != nil {
			return err
		}
		s.say("rebuilt in %s", report.Microseconds.Format(float64(took.Microseconds())))
		rates = append(rates, float64(b.ledger.Tells)/took.Seconds())
	}
	if _, err := b.restart(ctx); err != nil {
		return err
	}
	publishRate, err := s.publishRate(ctx)
	if err == nil {
		s.row("rate", fmt.Sprintf("Rebuilding the index of %s Tells", number(s.sizes.Tells)), report.PerSecond, report.NewFigure(beacon, rates...), publishRate, 3)
	}
	return err
}

// scale goes on loading the shared beacon, among more mailboxes.
func (s *suite) scale(ctx context.Context) error {
	if err := within(limit{"scale-tells", s.sizes.ScaleTells, 2 * s.sizes.Tells, mostOfAny},
		limit{"scale-mailboxes", s.sizes.ScaleMailboxes, s.Mailboxes, mostMailboxes}); err != nil {
		return err
	}
	valkeyRestart, err := s.valkeyRestart(ctx)
	if err != nil {
		return err
	}
	stores, err := s.loaded(ctx, s.sizes.Tells, beacon)
	if err != nil {
		return err
	}
	b, before := stores[0], " at "+number(s.sizes.Tells)
	s.closeStores(func(other *store) bool { return other != b }) // Their memory is better spent on the page cache.
	smaller := report.NewFigure(beacon+before, b.resident)
	s.say("issuing %s mailboxes", number(s.sizes.ScaleMailboxes))
	if err := s.keys.Issue(s.sizes.ScaleMailboxes); err != nil {
		return err
	}
	b.ledger.Mailboxes = s.sizes.ScaleMailboxes
	if err := b.fill(ctx, s.sizes.ScaleTells); err != nil {
		return err
	}
	at := fmt.Sprintf(" at %s Tells", number(s.sizes.ScaleTells))
	s.row("memory", "Resident memory"+at, report.Bytes, report.NewFigure(beacon, b.resident), smaller, 3)
	if err := s.scaleTraffic(ctx, b, at); err != nil {
		return err
	}
	restarts, err := s.killAndRestart(ctx, stores)
	if err == nil {
		valkeyRestart.Of += before
		s.row("restart", "Kill to first answer"+at, report.Microseconds, restarts[beacon], valkeyRestart, 1.0/5)
	}
	return err
}

func (s *suite) valkeyRestart(ctx context.Context) (report.Figure, error) {
	if known := s.restarts[valkey]; known.Samples > 0 {
		return known, nil
	}
	stores, err := s.loaded(ctx, s.sizes.Tells, valkey)
	if err != nil {
		return report.Figure{}, err
	}
	restarts, err := s.killAndRestart(ctx, stores)
	return restarts[valkey], err
}

func (s *suite) scaleTraffic(ctx context.Context, b *store, at string) error {
	empty, err := s.emptyBeacon(ctx)
	if err != nil {
		return err
	}
	got, err := s.measure(ctx, "publish", []*store{b, empty}, func(st *store) (report.Run, error) {
		j := s.publishJob()
		if j.duration = s.Duration; st == b {
			j.duration *= 10 // A large index is compacted in bursts, which a short turn could miss.
		}
		return st.drive(ctx, j)
	})
	if err != nil {
		return err
	}
	s.row("publish", "Durable Tells"+at, report.PerSecond, got.figure(beacon, report.Throughput), got.figure(empty.label, report.Throughput), 0.6)
	if err := b.awake(func() error { return b.AwaitQuiet(ctx, s.Duration/4) }); err != nil {
		return err
	}
	if got, err = s.compete(ctx, "catch up", []*store{b}, s.readJob()); err == nil {
		s.row("read", "Catch-up reads"+at, report.PerSecond, got.figure(beacon, report.Throughput), report.Figure{}, 0)
	}
	return err
}
