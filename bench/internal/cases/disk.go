//go:build linux

package cases

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/beacon/beacon/bench/internal/load"
	"github.com/beacon/beacon/bench/internal/peer"
	"github.com/beacon/beacon/bench/internal/report"
)

const compressedLabel = "compressed"

// compressedPair returns the shared beacon, and a copy of it whose sealed segments are compressed.
func (s *suite) compressedPair(ctx context.Context) (plain, compressed *store, err error) {
	stores, err := s.loaded(ctx, s.sizes.Tells, beacon)
	if err != nil {
		return nil, nil, err
	}
	plain = stores[0]
	if compressed = s.sharedStore(compressedLabel); compressed != nil {
		return plain, compressed, nil
	}
	s.say("compressing a copy of the store")
	dir := s.newDir(compressedLabel)
	if err := plain.copyTo(ctx, dir); err != nil {
		return nil, nil, err
	}
	if compressed, err = s.start(ctx, beacon, dir, peer.Setup{Flags: []string{"--compress-after", "1s", "--reap-interval", "1s"}}); err != nil {
		return nil, nil, err
	}
	compressed.label, compressed.shared, compressed.ledger = compressedLabel, true, plain.ledger
	if err := compressed.awaitCompression(ctx, plain); err != nil {
		return nil, nil, compressed.blame(err)
	}
	return plain, compressed, compressed.readBack(ctx, plain.witnesses)
}

func (s *store) copyTo(ctx context.Context, dir string) error {
	if err := s.awake(func() error { return s.AwaitQuiet(ctx, 200*time.Millisecond) }); err != nil {
		return err
	}
	s.Stop()
	if err := os.CopyFS(dir, os.DirFS(s.Dir)); err != nil {
		return err
	}
	_, err := s.restart(ctx)
	return err
}

func (s *store) logBytes() (int64, error) { return peer.DiskBytes(filepath.Join(s.Dir, "log")) }

// awaitCompression waits for three rounds of the compressor in which the log does not shrink.
func (s *store) awaitCompression(ctx context.Context, original *store) error {
	whole, err := original.logBytes()
	if err != nil {
		return err
	}
	const slack = 1 << 20 // The log also grows a little, by the running time.
	for before := whole; ; {
		if err := s.awake(func() error { return s.AwaitQuiet(ctx, 3*time.Second) }); err != nil {
			return err
		}
		now, err := s.logBytes()
		switch {
		case err != nil:
			return err
		case now < before-slack:
			before = now
		case now > whole-whole/100:
			return errors.New("no segment was compressed, and only a full one can be: raise --tells, or lower the beacon's --segment-size")
		default:
			return nil
		}
	}
}

func (s *store) bytesEach() (report.Figure, error) {
	total, err := peer.DiskBytes(s.Dir)
	return report.NewFigure(s.label, float64(total)/float64(s.ledger.Tells)), err
}

func (s *suite) disk(ctx context.Context) error {
	plain, compressed, err := s.compressedPair(ctx)
	if err != nil {
		return err
	}
	before, errBefore := plain.bytesEach()
	after, errAfter := compressed.bytesEach()
	other, errOther := s.jetStreamBytesEach(ctx)
	if err := errors.Join(errBefore, errAfter, errOther); err != nil {
		return err
	}
	measure := fmt.Sprintf("Disk for each of %s Tells, with the index", number(plain.ledger.Tells))
	s.row("plain", measure, report.Bytes, before, other, 0)
	s.row(compressedLabel, measure+", compressed", report.Bytes, after, other, 1)
	return nil
}

// jetStreamBytesEach loads only for a while: JetStream is slow to fill, and each message costs the same.
func (s *suite) jetStreamBytesEach(ctx context.Context) (report.Figure, error) {
	stores, err := s.fresh(ctx, peer.Setup{}, jetstream)
	if len(stores) == 0 {
		return report.NewFigure(jetstream), err
	}
	run, err := stores[0].drive(ctx, job{workload: publishing, Shape: loading, duration: 4 * s.Duration})
	if err != nil {
		return report.Figure{}, stores[0].blame(err)
	}
	stores[0].record("load", run)
	return stores[0].bytesEach()
}

// chill empties the server's caches, and the kernel's of its files.
func (s *store) chill(ctx context.Context) error {
	s.Stop()
	defer s.Freeze()
	if err := peer.Evict(s.Dir); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// cold reads one mailbox at a time, first from the page cache and then from the disk.
func (s *suite) cold(ctx context.Context) error {
	plain, compressed, err := s.compressedPair(ctx)
	if err != nil {
		return err
	}
	stores, j := []*store{plain, compressed}, job{workload: func(s *store) load.Workload { return s.ledger.CatchUp }, Shape: load.Shape{Connections: 1}}
	row := func(name, measure string, got results, field func(report.Run) float64) {
		s.row(name, "A read from compressed segments, "+measure, report.Microseconds,
			got.figure(compressedLabel, field), report.FigureOf("uncompressed", got[beacon], field), 0)
	}
	j.cached = true
	cached, err := s.compete(ctx, "cached read", stores, j)
	if err != nil {
		return err
	}
	row("cached", "cached, p50", cached, report.P50)

	j.cached, j.count = false, 1+s.sizes.Tells/2000 // Few enough to leave nearly all of the log unread.
	defer func(dir string) { s.Profile = dir }(s.Profile)
	s.Profile = "" // A turn begins with a restart, which no profile survives.
	cold, err := s.measure(ctx, "cold read", stores, func(st *store) (report.Run, error) {
		if err := st.chill(ctx); err != nil {
			return report.Run{}, err
		}
		return st.drive(ctx, j)
	})
	if err == nil {
		row("p50", "cold, p50", cold, report.P50)
		row("cpu", "cold, CPU", cold, report.ServerCPU)
	}
	return err
}
