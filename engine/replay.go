package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/log"
)

const (
	replayBatchRows = 512
	// replaySlack lets a replay finish in memory when the index cannot be written, as on a full disk.
	replaySlack = 4
)

var (
	errIndexMissing = errors.New("there is no index")
	errIndexExpired = errors.New("all that the index held has expired")
)

// openIndex returns an index that has caught up with the log. If the one on disk is of no use it
// makes another, and fault says why. The index is never a reason to doubt the log.
func (e *Engine) openIndex(ctx context.Context) (x *index.Index, fault, err error) {
	if x, fault = e.openStoredIndex(); fault == nil {
		if err = e.catchUp(ctx, x); err == nil {
			return x, nil, nil
		}
		if fault = x.Close(); !errors.Is(fault, index.ErrCorrupt) {
			return nil, nil, err
		}
	}
	if e.log.End() > 0 && !errors.Is(fault, errIndexExpired) {
		e.counters.rebuilds.Add(1)
		e.opts.Logger.Warn("rebuilding the index from the log; cursors stay valid", "cause", fault)
	}
	x, err = e.buildIndex(ctx)
	return x, fault, err
}

func (e *Engine) openStoredIndex() (*index.Index, error) {
	dir := e.store.path(indexDir)
	if _, err := e.store.fs.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, errIndexMissing
	}
	x, err := index.Open(dir, e.indexOptions(e.opts.ReadOnly))
	if err != nil {
		return nil, err
	}
	c, horizon := x.Checkpoint(), e.view.Load().horizon
	epoch, held := e.log.EpochAt(Offset(c.End) - 1)
	switch {
	case c.End == 0:
		return x, nil
	case Offset(c.End) <= horizon:
		err = errIndexExpired
	case !held || index.Epoch(epoch) != c.Epoch || Offset(c.Horizon) > horizon:
		err = fmt.Errorf("%s is at log offset %d, which this log does not hold: it is another store's, or the log's end is missing", dir, c.End)
	default:
		return x, nil
	}
	_ = x.Close() // It is about to be destroyed.
	return nil, err
}

// buildIndex replays the whole log into an empty index.
func (e *Engine) buildIndex(ctx context.Context) (*index.Index, error) {
	dir := e.store.path(indexDir)
	if e.opts.ReadOnly {
		dir = e.scratchDir()
		e.scratchIndex = dir
	} else if err := index.Destroy(e.store.fs, dir); err != nil {
		return nil, fmt.Errorf("remove the old index: %w", err)
	}
	x, err := index.Open(dir, e.indexOptions(false))
	if err != nil {
		return nil, err
	}
	if err := e.catchUp(ctx, x); err != nil {
		_ = x.Close() // What it managed to write is a good start for the next replay.
		return nil, err
	}
	return x, nil
}

// scratchDir names a new directory for a temporary index. A read-only engine may not use the store's.
func (e *Engine) scratchDir() string {
	if e.opts.ReadOnly {
		return e.store.fs.PathJoin(os.TempDir(), "beacon-index-"+rand.Text())
	}
	return e.store.path(scratchPrefix + rand.Text())
}

func (e *Engine) indexOptions(readOnly bool) index.Options {
	return index.Options{
		FS: e.store.fs, CacheSize: e.opts.IndexCache, MaxOpenFiles: e.opts.indexFiles(),
		RunSize: e.opts.IndexRunSize, ReadOnly: readOnly,
	}
}

func (e *Engine) catchUp(ctx context.Context, x *index.Index) error {
	horizon := e.view.Load().horizon
	_, err := e.replay(ctx, x, span{horizon, e.log.End()}, e.noteDamage)
	return err
}

// replayer applies events to an index.
type replayer struct {
	engine   *Engine
	index    *index.Index
	horizon  Offset
	end      Offset // Of the last event in changes.
	changes  index.Batch
	replaced []Offset
}

// replay brings an index up to live.to and returns the number of events that took. It starts no
// earlier than live.from, the horizon, since an event before that concerns only expired Tells.
func (e *Engine) replay(ctx context.Context, x *index.Index, live span, damaged func(*log.Damage)) (events int64, err error) {
	start := max(live.from, Offset(x.Checkpoint().End))
	r := replayer{engine: e, index: x, horizon: live.from, end: start}
	progress := func() {
		if e.opts.OnReplay != nil {
			e.opts.OnReplay(int64(r.end-start), int64(live.to-start))
		}
	}
	err = e.scanEvents(start, live.to, func(ev *Event, end Offset, size int) error {
		if err := r.project(ev, size); err != nil {
			return err
		}
		r.end = end
		if events++; events%replayBatchRows != 0 && r.changes.Len() < min(replayBatchRows, e.opts.IndexRunSize) {
			return nil
		}
		progress()
		return errors.Join(r.apply(), ctx.Err())
	}, damaged)
	if err != nil {
		return events, fmt.Errorf("replay the log: %w", err)
	}
	if events > 0 {
		err = r.apply()
	}
	r.end = live.to
	progress()
	return events, err
}

func (r *replayer) apply() error {
	r.index.Apply(&r.changes, r.engine.checkpoint(r.end, r.horizon))
	r.changes.Reset()
	return r.index.Pace(replaySlack)
}

func (r *replayer) project(ev *Event, size int) error {
	readsIndex := ev.Kind == RetirementEvent || slices.ContainsFunc(ev.Deliveries, func(d Delivery) bool { return d.Replaces })
	if readsIndex && r.changes.Len() > 0 {
		if err := r.apply(); err != nil {
			return err
		}
	}
	switch ev.Kind {
	case PublicationEvent:
		return r.projectPublication(ev, size)
	case AckEvent:
		projectAcks(&r.changes, ev)
	case RetirementEvent:
		return projectRetirement(r.index, &r.changes, ev, r.horizon)
	}
	return nil
}

// projectPublication looks up what a delivery replaces, rather than taking it from the event: if
// damage took the version in between, it is the one before that which must go.
func (r *replayer) projectPublication(ev *Event, size int) error {
	r.replaced = r.replaced[:0]
	for _, d := range ev.Deliveries {
		var replaced Offset
		if d.Replaces {
			held, found, err := r.index.Lookup(d.Mailbox, ev.Record.GUID())
			if err != nil {
				return err
			} else if found {
				replaced = Offset(held.Offset)
			}
		}
		r.replaced = append(r.replaced, replaced)
	}
	projectPublication(&r.changes, ev, size, r.replaced)
	return nil
}

// closeIndexLocked needs writer and indexMu. It destroys an index that is known to be corrupt.
func (e *Engine) closeIndexLocked() (corrupt bool) {
	if e.index == nil {
		return false
	}
	err := e.index.Close()
	e.index = nil
	if corrupt = errors.Is(err, index.ErrCorrupt); corrupt && !e.opts.ReadOnly {
		err = errors.Join(err, index.Destroy(e.store.fs, e.store.path(indexDir)))
	}
	if err != nil {
		e.opts.Logger.Warn("the index did not close cleanly; a replay of the log mends it", "error", err)
	}
	return corrupt
}
