package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

const (
	maxListedMismatches = 1000
	scratchCache        = 16 << 20 // The temporary index comes on top of the real one.
)

// Verification is what Verify found.
type Verification struct {
	Events int64     // Good events since the horizon.
	Damage []*Damage // In the log.
	Torn   *Damage   // An unfinished batch at the tail, as a crash leaves. It was never answered, and is no fault.

	IndexMissing bool  // The next start builds one. It is no fault.
	IndexFault   error // Why the index cannot be used.
	// Mismatches are the first thousand Tells for which the index differs from a replay of the
	// log. Those inside damage are what the damage has cost.
	Mismatches []Mismatch
}

// Mismatch names a Tell.
type Mismatch struct {
	Mailbox qmail.Mailbox
	Offset  Offset
}

// Sound reports whether the log and the index are as they should be.
func (v *Verification) Sound() bool {
	return len(v.Damage) == 0 && v.IndexFault == nil && len(v.Mismatches) == 0
}

// Verify checks every record that has not expired, replays them into a temporary index and
// compares the real one with it. Requests go on meanwhile. An error means that it could not tell.
func (e *Engine) Verify(ctx context.Context, progress func(done, total int64)) (Verification, error) {
	if err := e.calls.enter(); err != nil {
		return Verification{}, err
	}
	defer e.calls.leave()
	ctx, cancel := e.calls.untilClose(ctx)
	defer cancel()
	return e.projection.verify(ctx, progress)
}

// add leaves out damage that has expired, as it may while the verification runs.
func (v *Verification) add(d *Damage, horizon Offset) {
	if d.To > horizon {
		v.Damage = append(v.Damage, d)
	}
}

func (p *projection) verify(ctx context.Context, progress func(done, total int64)) (v Verification, err error) {
	if p.opts.ReadOnly { // Otherwise Open has dealt with all this.
		v.Torn = p.events.Torn()
		v.IndexMissing = errors.Is(p.indexFault, errIndexMissing)
		if !v.IndexMissing && !errors.Is(p.indexFault, errIndexExpired) {
			v.IndexFault = p.indexFault
		}
	}
	err = p.withSnapshot(func(actual *index.Snapshot) error {
		// This damage is not noted, which would hide Tells that can still be read.
		if err := p.events.CheckFiles(func(d *Damage) { v.add(d, p.horizon()) }); err != nil {
			return err
		}
		dir := p.dir.scratch(p.opts.ReadOnly)
		defer func() { _ = p.dir.fs.RemoveAll(dir) }()
		opts := p.indexOptions(false)
		opts.CacheSize = min(cmp.Or(opts.CacheSize, scratchCache), scratchCache)
		fresh, err := index.Open(dir, opts)
		if err != nil {
			return err
		}
		err = p.compareWithReplay(ctx, actual, fresh, &v, progress)
		_ = fresh.Close() // Nothing in it is kept.
		if fault := p.index.Err(); errors.Is(fault, index.ErrCorrupt) && ctx.Err() == nil {
			v.IndexFault, err = fault, nil
		}
		if errors.Is(err, fs.ErrNotExist) && len(v.Damage) > 0 {
			return nil // The replay stopped at a segment that has vanished, which is the finding.
		}
		return err
	})
	return v, err
}

func (p *projection) compareWithReplay(ctx context.Context, actual *index.Snapshot, fresh *index.Index, v *Verification, progress func(done, total int64)) (err error) {
	live := span{max(Offset(actual.Checkpoint.Horizon), p.horizon()), Offset(actual.Checkpoint.End)}
	if p.opts.ReadOnly {
		live.to = p.events.End() // The index stops at the last good event, and damage may follow it.
	}
	replay, missing := p.replayFor(fresh, live)
	v.Events, err = replay.replay(ctx, missing, func(d *Damage) {
		v.add(d, p.horizon())
		p.events.noteDamage(d)
	}, progress)
	if err != nil {
		return err
	}
	replayed, err := fresh.Snapshot()
	if err != nil {
		return err
	}
	defer replayed.Close()
	listed := map[Mismatch]bool{}
	return actual.Diff(replayed, func(m qmail.Mailbox, at index.Offset) {
		if found := (Mismatch{m, Offset(at)}); found.Offset >= p.horizon() && !listed[found] && len(listed) < maxListedMismatches {
			listed[found] = true
			v.Mismatches = append(v.Mismatches, found)
		}
	})
}
