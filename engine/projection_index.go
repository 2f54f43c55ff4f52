package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/index"
)

// This file is the life of the projection's index: it is opened, caught up, mended, rebuilt and closed.

var (
	errIndexMissing = errors.New("there is no index, or only an unfinished one or one of an earlier format")
	errIndexExpired = errors.New("all that the index held has expired")
	errIndexBehind  = errors.New("the index is too far behind the log to catch up in memory")
)

func (p *projection) open(ctx context.Context) (err error) {
	p.index, p.indexFault, err = p.openIndex(ctx)
	return err
}

// openIndex returns an index that has caught up with the log. If the one on disk is of no use it
// makes another, and fault says why. The index is never a reason to doubt the log.
func (p *projection) openIndex(ctx context.Context) (x *index.Index, fault, err error) {
	if x, fault = p.openStoredIndex(); fault == nil {
		if err = p.catchUp(ctx, x, p.opts.ReadOnly); err == nil {
			return x, nil, nil
		}
		if fault = x.Close(); errors.Is(err, errIndexBehind) {
			fault = errIndexMissing // As after a build that was interrupted.
		} else if !errors.Is(fault, index.ErrCorrupt) {
			return nil, nil, err
		}
	}
	joining := p.opts.Journal != nil && errors.Is(fault, errIndexMissing)
	if p.events.End() > 0 && !errors.Is(fault, errIndexExpired) && !joining {
		p.rebuilds.Add(1)
		p.opts.Logger.Warn("rebuilding the index from the log; cursors stay valid", "cause", fault)
	}
	x, err = p.buildIndex(ctx)
	return x, fault, err
}

func (p *projection) openStoredIndex() (*index.Index, error) {
	dir := p.dir.path(indexDir)
	if !index.Exists(p.dir.fs, dir) {
		return nil, errIndexMissing
	}
	x, err := index.Open(dir, p.indexOptions(p.opts.ReadOnly))
	if err != nil {
		return nil, err
	}
	c, horizon := x.Checkpoint(), p.horizon()
	epoch, held := p.events.EpochAt(Offset(c.End) - 1)
	switch {
	case c.End == 0:
		return x, nil
	case Offset(c.End) <= horizon:
		err = errIndexExpired
	case !held || epoch != c.Epoch || Offset(c.Horizon) > horizon:
		err = fmt.Errorf("%s is at log offset %d, which this log does not hold: it is another store's, or the log's end is missing", dir, c.End)
	default:
		return x, nil
	}
	_ = x.Close() // It is about to be destroyed.
	return nil, err
}

// buildIndex replays the whole log into an empty index.
func (p *projection) buildIndex(ctx context.Context) (*index.Index, error) {
	dir := p.dir.path(indexDir)
	if p.opts.ReadOnly {
		dir = p.dir.scratch(true)
		p.scratchIndex = dir
	} else if err := index.Destroy(p.dir.fs, dir); err != nil {
		return nil, fmt.Errorf("remove the old index: %w", err)
	}
	x, err := index.Open(dir, p.indexOptions(false))
	if err != nil {
		return nil, err
	}
	if err := p.catchUp(ctx, x, false); err != nil {
		_ = x.Close() // What it managed to write is a good start for the next replay.
		return nil, err
	}
	return x, nil
}

// replaceStoredIndex rebuilds the index of a projection that is not open.
func (p *projection) replaceStoredIndex(ctx context.Context) error {
	x, err := p.buildIndex(ctx)
	if err != nil {
		return err
	}
	return x.Close()
}

func (p *projection) indexOptions(readOnly bool) index.Options {
	return index.Options{
		FS: p.dir.fs, CacheSize: p.opts.IndexCache, MaxOpenFiles: p.opts.indexFiles(),
		RunSize: p.opts.IndexRunSize, ReadOnly: readOnly,
	}
}

// catchUp gives a read-only index, which keeps them in memory, no more rows than a crash can leave.
func (p *projection) catchUp(ctx context.Context, x *index.Index, readOnly bool) error {
	replay, missing := p.replayFor(x, span{p.horizon(), p.events.End()})
	if readOnly {
		replay.maxRows = (2*replaySlack + 1) * (p.opts.IndexRunSize + replayBatchRows)
	}
	_, err := replay.replay(ctx, missing, p.events.noteDamage, p.opts.OnReplay)
	return err
}

// failure says why the index needs mending, or is nil.
func (p *projection) failure() error {
	p.reading.RLock()
	defer p.reading.RUnlock()
	if p.index == nil {
		return p.unavailable()
	}
	return p.index.Err()
}

// mend opens a failed index again and replays what it lacks, while requests wait. A corrupt one
// takes a rebuild, during which they fail instead. During a long read it does nothing.
func (p *projection) mend(ctx context.Context, cause error) (err error) {
	if !p.snapshots.TryLock() {
		return nil
	}
	defer p.snapshots.Unlock()
	p.opts.Logger.Warn("mending the index", "cause", cause)
	p.withoutRequests(func() {
		if p.index != nil && !p.closeIndexLocked() {
			err = p.reopenIndexLocked(ctx)
		}
	})
	if p.index != nil {
		return err
	}
	x, _, err := p.openIndex(ctx)
	if err != nil {
		return err
	}
	p.withoutRequests(func() {
		x.Apply(&index.Batch{}, p.checkpoint(p.events.End())) // The reaper went on meanwhile.
		p.index = x
	})
	return nil
}

func (p *projection) reopenIndexLocked(ctx context.Context) error {
	x, err := p.openStoredIndex()
	if err != nil {
		return err
	}
	if err := p.catchUp(ctx, x, p.opts.ReadOnly); err != nil {
		return errors.Join(err, x.Close())
	}
	p.index = x
	return nil
}

func (p *projection) withoutRequests(change func()) {
	p.drafting.Lock()
	defer p.drafting.Unlock()
	p.reading.Lock()
	defer p.reading.Unlock()
	change()
}

// close waits for every read.
func (p *projection) close() {
	p.closed.Store(true)
	p.snapshots.Lock()
	defer p.snapshots.Unlock()
	p.withoutRequests(func() { p.closeIndexLocked() })
	if p.scratchIndex != "" {
		_ = p.dir.fs.RemoveAll(p.scratchIndex) // It is in the temporary directory.
	}
}

// closeIndexLocked destroys an index that is known to be corrupt.
func (p *projection) closeIndexLocked() (corrupt bool) {
	if p.index == nil {
		return false
	}
	err := p.index.Close()
	p.index = nil
	if corrupt = errors.Is(err, index.ErrCorrupt); corrupt && !p.opts.ReadOnly {
		err = errors.Join(err, index.Destroy(p.dir.fs, p.dir.path(indexDir)))
	}
	if err != nil {
		p.opts.Logger.Warn("the index did not close cleanly; a replay of the log mends it", "error", err)
	}
	return corrupt
}
