package projection

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

const (
	maxListedMismatches = 1000
	scratchCacheSize    = 16 << 20 // The temporary index comes on top of the real one.
)

// Verification is what Verify found.
type Verification struct {
	Events int64           // Good events since the horizon.
	Damage []*event.Damage // In the log.
	Torn   *event.Damage   // An unfinished batch at the tail, as a crash leaves. It was never answered, and is no fault.

	IndexMissing bool  // The next start builds one. It is no fault.
	IndexFault   error // Why the index cannot be used.
	// Mismatches are the first thousand Tells for which the index differs from a replay of the
	// log. Those inside damage are what the damage has cost.
	Mismatches []Mismatch
}

// Mismatch names a Tell.
type Mismatch struct {
	Mailbox qmail.Mailbox
	Offset  event.Offset
}

// Sound reports whether the log and the index are as they should be.
func (v *Verification) Sound() bool {
	return len(v.Damage) == 0 && v.IndexFault == nil && len(v.Mismatches) == 0
}

// Verify replays the log into a temporary index, and compares a snapshot of the real one with it.
// progress may be nil, and must not block.
//
// One runs at a time, since each takes an index's worth of disk, memory and descriptors.
func (p *Projection) Verify(ctx context.Context, progress Progress) (Verification, error) {
	if err := p.verifying.lockUnlessDone(ctx); err != nil {
		return Verification{}, err
	}
	defer p.verifying.Unlock()

	v := verifier{projection: p, progress: progress}
	if p.dir.ReadOnly() { // Otherwise Open has mended all that this reports.
		v.noteWhatOpenFound()
	}
	err := p.withSnapshot(ctx, v.run)
	return v.found, err
}

type verifier struct {
	projection *Projection
	progress   Progress
	found      Verification
}

func (v *verifier) noteWhatOpenFound() {
	fault := v.projection.indexFault
	v.found.Torn = v.projection.events.Torn()
	v.found.IndexMissing = errors.Is(fault, errIndexMissing)
	if !v.found.IndexMissing && !errors.Is(fault, errIndexExpired) {
		v.found.IndexFault = fault
	}
}

// listDamage leaves out damage that has expired, as it may while the verification runs.
func (v *verifier) listDamage(d *event.Damage) {
	if d.To > v.projection.Horizon() {
		v.found.Damage = append(v.found.Damage, d)
	}
}

func (v *verifier) run(ctx context.Context, actual *index.Snapshot) error {
	p := v.projection
	// The log is not told of this damage. That would hide Tells which its open files can still give.
	if err := p.events.CheckFiles(v.listDamage); err != nil {
		return err
	}
	path := p.dir.NewScratchPath()
	defer func() { _ = p.dir.FS().RemoveAll(path) }()
	options := p.indexOptions(false)
	options.CacheSize = min(cmp.Or(options.CacheSize, scratchCacheSize), scratchCacheSize)
	scratch, err := index.Open(path, options)
	if err != nil {
		return err
	}
	defer scratch.Close() // Nothing in it is kept, so its error does not matter.

	err = v.replayInto(ctx, scratch, actual.Checkpoint)
	if err == nil {
		err = v.compare(ctx, actual, scratch)
	}
	return v.unlessItIsAFinding(err)
}

// unlessItIsAFinding drops an error that only shows a fault of the store, which is then among the findings.
func (v *verifier) unlessItIsAFinding(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err // Part of the log is unread, so nothing can be said of it.
	}
	if fault := v.projection.index.Err(); errors.Is(fault, index.ErrCorrupt) {
		v.found.IndexFault = fault
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) && len(v.found.Damage) > 0 {
		return nil // The replay stopped at a segment that has vanished.
	}
	return err
}

func (v *verifier) replayInto(ctx context.Context, scratch *index.Index, upTo index.Checkpoint) error {
	p := v.projection
	r := replay{
		projection: p,
		index:      scratch,
		live:       event.Span{From: max(upTo.Horizon, p.Horizon()), To: upTo.End},
		progress:   v.progress,
		onDamage: func(d *event.Damage) {
			v.listDamage(d)
			p.events.NoteDamage(d)
		},
	}
	if p.dir.ReadOnly() {
		r.live.To = p.events.End() // The index stops at the last good event, and damage may follow it.
	}
	err := r.run(ctx)
	v.found.Events = r.events
	return err
}

func (v *verifier) compare(ctx context.Context, actual *index.Snapshot, scratch *index.Index) error {
	replayed, err := scratch.Snapshot()
	if err != nil {
		return err
	}
	defer replayed.Close()
	listed := map[Mismatch]bool{}
	return actual.Diff(ctx, replayed, func(m qmail.Mailbox, at event.Offset) {
		mismatch := Mismatch{m, at}
		expired := at < v.projection.Horizon()
		if expired || listed[mismatch] || len(listed) == maxListedMismatches {
			return
		}
		listed[mismatch] = true
		v.found.Mismatches = append(v.found.Mismatches, mismatch)
	})
}
