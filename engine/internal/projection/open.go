package projection

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/index"
)

// This file opens, builds and closes the index. The index is disposable: whatever is wrong with it,
// the remedy is a replay, and it is never a reason to doubt the log.

var (
	errIndexMissing = errors.New("there is no index, or only an unfinished one or one of an earlier format")
	errIndexExpired = errors.New("all that the index held has expired")
)

// Open returns once the index has caught up with the log. It follows LoadState.
func (p *Projection) Open(ctx context.Context) (err error) {
	p.index, p.indexFault, err = p.openOrBuildIndex(ctx)
	return err
}

// openOrBuildIndex returns an index that has caught up with the log. If the one on disk is of no
// use it builds another, and fault says why.
func (p *Projection) openOrBuildIndex(ctx context.Context) (x *index.Index, fault, err error) {
	x, fault, err = p.useStoredIndex(ctx)
	if fault == nil {
		return x, nil, err
	}
	isNewStore := p.events.End() == 0
	isNewMember := p.config.Replicated && errors.Is(fault, errIndexMissing)
	if !isNewStore && !isNewMember && !errors.Is(fault, errIndexExpired) {
		p.rebuilds.Add(1)
		p.config.Logger.Warn("rebuilding the index from the log; cursors stay valid", "cause", fault)
	}
	x, err = p.buildIndex(ctx)
	return x, fault, err
}

// useStoredIndex returns one of three: the index, a fault that a new index would mend, or an error
// that it would not.
func (p *Projection) useStoredIndex(ctx context.Context) (x *index.Index, fault, err error) {
	x, fault = p.openStoredIndex()
	if fault != nil {
		return nil, fault, nil
	}
	err = p.catchUp(ctx, x, p.dir.ReadOnly())
	if err == nil {
		return x, nil, nil
	}
	closeErr := x.Close()
	if errors.Is(err, errIndexBehind) {
		return nil, errIndexMissing, nil // As after a build that was interrupted.
	}
	if errors.Is(closeErr, index.ErrCorrupt) {
		return nil, closeErr, nil
	}
	return nil, nil, err
}

func (p *Projection) openStoredIndex() (*index.Index, error) {
	path := p.dir.Path(datadir.IndexDir)
	if !index.Exists(p.dir.FS(), path) {
		return nil, errIndexMissing
	}
	x, err := index.Open(path, p.indexOptions(p.dir.ReadOnly()))
	if err != nil {
		return nil, err
	}
	if err := p.checkHistory(x.Checkpoint(), path); err != nil {
		_ = x.Close() // It is about to be destroyed.
		return nil, err
	}
	return x, nil
}

// checkHistory refuses an index whose checkpoint is not a point of this log.
func (p *Projection) checkHistory(c index.Checkpoint, path string) error {
	if c.End == 0 {
		return nil
	}
	horizon := p.Horizon()
	if c.End <= horizon {
		return errIndexExpired
	}
	epoch, held := p.events.EpochAt(c.End - 1)
	if !held || epoch != c.Epoch || c.Horizon > horizon {
		return fmt.Errorf("%s is at log offset %d, which this log does not hold: it is another store's, or the log's end is missing", path, c.End)
	}
	return nil
}

// buildIndex replays the whole log into an empty index.
func (p *Projection) buildIndex(ctx context.Context) (*index.Index, error) {
	path, err := p.emptyIndexPath()
	if err != nil {
		return nil, err
	}
	x, err := index.Open(path, p.indexOptions(false))
	if err != nil {
		return nil, err
	}
	if err := p.catchUp(ctx, x, false); err != nil {
		_ = x.Close() // What it managed to write is a good start for the next replay.
		return nil, err
	}
	return x, nil
}

// emptyIndexPath destroys the stored index, unless the store is only read.
func (p *Projection) emptyIndexPath() (string, error) {
	if p.dir.ReadOnly() {
		p.scratchIndex = p.dir.NewScratchPath()
		return p.scratchIndex, nil
	}
	path := p.dir.Path(datadir.IndexDir)
	if err := index.Destroy(p.dir.FS(), path); err != nil {
		return "", fmt.Errorf("remove the old index: %w", err)
	}
	return path, nil
}

// DiscardIndex destroys the stored index of a projection that is not open, so that Open replays the whole log.
func (p *Projection) DiscardIndex() error {
	_, err := p.emptyIndexPath()
	return err
}

// Rebuild replaces the stored index of a projection that is not open.
func (p *Projection) Rebuild(ctx context.Context) error {
	x, err := p.buildIndex(ctx)
	if err != nil {
		return err
	}
	return x.Close()
}

func (p *Projection) indexOptions(readOnly bool) index.Options {
	return index.Options{
		FS:           p.dir.FS(),
		CacheSize:    p.config.CacheSize,
		MaxOpenFiles: p.config.MaxOpenFiles,
		RunSize:      p.config.RunSize,
		ReadOnly:     readOnly,
	}
}

// Close waits for every read.
func (p *Projection) Close() {
	p.closed.Store(true)
	p.stopLongReads()
	p.snapshots.Lock()
	defer p.snapshots.Unlock()
	p.whileRequestsWait(func() { p.closeIndexLocked() })
	if p.scratchIndex != "" {
		_ = p.dir.FS().RemoveAll(p.scratchIndex) // It is in the temporary directory.
	}
}

// whileRequestsWait takes the two locks that a caller who holds snapshots still needs to replace the index.
func (p *Projection) whileRequestsWait(change func()) {
	p.commitLock.Lock()
	defer p.commitLock.Unlock()
	p.reading.Lock()
	defer p.reading.Unlock()
	change()
}

// closeIndexLocked also destroys an index that is known to be corrupt.
func (p *Projection) closeIndexLocked() (corrupt bool) {
	if p.index == nil {
		return false
	}
	err := p.index.Close()
	p.index = nil
	corrupt = errors.Is(err, index.ErrCorrupt)
	if corrupt && !p.dir.ReadOnly() {
		err = errors.Join(err, index.Destroy(p.dir.FS(), p.dir.Path(datadir.IndexDir)))
	}
	if err != nil {
		p.config.Logger.Warn("the index did not close cleanly; a replay of the log mends it", "error", err)
	}
	return corrupt
}
