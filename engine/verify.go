package engine

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

const maxListedMismatches = 1000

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

// add leaves out damage that has expired, as it may while the verification runs.
func (v *Verification) add(d *Damage, horizon Offset) {
	if d.To > horizon {
		v.Damage = append(v.Damage, d)
	}
}

// Verify checks every record that has not expired, replays them into a temporary index and
// compares the real one with it. Requests go on meanwhile. An error means that it could not tell.
func (e *Engine) Verify(ctx context.Context) (Verification, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	var v Verification
	if e.opts.ReadOnly { // Otherwise Open has dealt with all this.
		v.Torn = e.segments.Torn()
		v.IndexMissing = errors.Is(e.indexFault, errIndexMissing)
		if !v.IndexMissing && !errors.Is(e.indexFault, errIndexExpired) {
			v.IndexFault = e.indexFault
		}
	}
	err := e.survey(func(actual *index.Snapshot) error {
		// This damage is not noted, which would hide Tells that can still be read.
		if err := e.segments.CheckFiles(func(d *Damage) { v.add(d, e.view.Load().horizon) }); err != nil {
			return err
		}
		dir := e.scratchDir()
		defer func() { _ = e.store.fs.RemoveAll(dir) }()
		fresh, err := index.Open(dir, e.indexOptions(false))
		if err != nil {
			return err
		}
		err = e.compareWithReplay(ctx, actual, fresh, &v)
		_ = fresh.Close() // Nothing in it is kept.
		if fault := e.index.Err(); errors.Is(fault, index.ErrCorrupt) && ctx.Err() == nil {
			v.IndexFault, err = fault, nil
		}
		if errors.Is(err, fs.ErrNotExist) && len(v.Damage) > 0 {
			return nil // The replay stopped at a segment that has vanished, which is the finding.
		}
		return err
	})
	return v, err
}

func (e *Engine) compareWithReplay(ctx context.Context, actual *index.Snapshot, fresh *index.Index, v *Verification) (err error) {
	live := span{max(Offset(actual.Checkpoint.Horizon), e.view.Load().horizon), Offset(actual.Checkpoint.End)}
	if e.opts.ReadOnly {
		live.to = e.log.End() // The index stops at the last good event, and damage may follow it.
	}
	v.Events, err = e.replay(ctx, fresh, live, func(d *Damage) {
		v.add(d, e.view.Load().horizon)
		e.noteDamage(d)
	})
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
		if found := (Mismatch{m, Offset(at)}); found.Offset >= e.view.Load().horizon && !listed[found] && len(listed) < maxListedMismatches {
			listed[found] = true
			v.Mismatches = append(v.Mismatches, found)
		}
	})
}

// Rebuild replays the log of a store that is not open into a fresh index. Acks survive. Unless
// keepCursors is set, every earlier cursor expires, since a wrong index may have hidden Tells from
// its holder. If it is interrupted, the next Open finishes the replay.
func Rebuild(ctx context.Context, dir string, opts Options, keepCursors bool) error {
	return mend(dir, opts, func(e *Engine) (err error) {
		// The reset comes first: a new index must never be served under the old cursors.
		if !keepCursors {
			err = e.resetCursors()
		}
		if err == nil {
			err = e.replaceIndex(ctx)
		}
		return err
	})
}

// Repair gives up on the damage that Verify reported in a store that is now closed. It copies the
// damaged bytes into the store's "damaged" folder, stops reporting them, rebuilds the index and
// expires every cursor. No good record is touched, but a dropped edit brings back the version before it.
func Repair(ctx context.Context, dir string, opts Options, damage []*Damage) error {
	return mend(dir, opts, func(e *Engine) error {
		for _, d := range damage {
			if err := e.keepAside(d); err != nil {
				return fmt.Errorf("keep the damaged bytes of %s: %w", d.File, err)
			}
		}
		if err := e.resetCursors(); err != nil {
			return err
		}
		if err := e.replaceIndex(ctx); err != nil || len(damage) == 0 {
			return err
		}
		return e.segments.Drop(damage) // Last, so that an interrupted repair still shows as needed.
	})
}

func mend(dir string, opts Options, work func(*Engine) error) error {
	if opts.ReadOnly {
		return errReadOnly
	}
	e, err := openLog(dir, opts)
	if err != nil {
		return err
	}
	return errors.Join(work(e), e.release())
}

func (e *Engine) resetCursors() error {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	reset := func(s *state) { s.reset = resetID(binary.BigEndian.Uint64(id[:])) }
	return e.logState(ResetEvent, reset)
}

func (e *Engine) replaceIndex(ctx context.Context) error {
	x, err := e.buildIndex(ctx)
	if err != nil {
		return err
	}
	return x.Close()
}

func (e *Engine) keepAside(d *Damage) error {
	if err := e.store.fs.MkdirAll(e.store.path(damagedDir), 0o700); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%d", e.store.fs.PathBase(d.File), d.Position)
	err := e.store.replaceFile(e.store.fs.PathJoin(damagedDir, name), func(w io.Writer) error { return e.segments.CopyDamage(w, d) })
	return errors.Join(err, e.store.syncDir(e.store.dir))
}
