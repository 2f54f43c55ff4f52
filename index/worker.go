package index

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// runWorker is the only goroutine that changes Pebble's contents. It writes full runs, and sweeps
// when there are none. It ends at the first failure, or when all is written after Close.
func (x *Index) runWorker(written Checkpoint) {
	var s sweep
	for {
		closing := x.isClosing()
		x.mu.RLock()
		oldest, full, swept, err := x.runs[0], len(x.runs) > 1, x.swept, x.err
		x.mu.RUnlock()
		switch {
		case err != nil:
			return
		case full:
			written = oldest.checkpoint
			err = x.writeRun(oldest, swept)
		case closing:
			return
		case s.next != nil || sweepDue(written, swept):
			err = x.sweepSlice(&s, written.Horizon)
		default:
			select {
			case <-x.work:
			case <-x.closing:
			}
			x.iterators.close()
		}
		if err != nil {
			x.fail(fmt.Errorf("write %s: %w", x.dir, err))
		}
	}
}

func (x *Index) isClosing() bool {
	select {
	case <-x.closing:
		return true
	default:
		return false
	}
}

// writeRun moves a run into Pebble. Its keys and its checkpoint arrive in one atomic step.
func (x *Index) writeRun(r *run, swept Offset) error {
	writeCheckpoint := func(w keyWriter) error {
		return w.Set([]byte{checkpointSpace}, stored{r.checkpoint, swept}.encode())
	}
	var paths []string
	for i, fill := range []func(keyWriter) error{writeCheckpoint, r.writeGUIDs, r.writeOrder} {
		paths = append(paths, x.incoming(i))
		if err := x.writeTable(paths[i], fill); err != nil {
			return err
		}
	}
	if err := x.db.Ingest(context.Background(), paths); err != nil {
		return err
	}
	for _, path := range paths {
		_ = x.opts.FS.Remove(path) // Pebble leaves the empty ones, which do no harm.
	}
	x.mu.Lock()
	stale := x.iterators.refresh()
	x.runs = slices.Delete(x.runs, 0, 1)
	x.progress.Broadcast()
	x.mu.Unlock()
	closeAll(stale)

	r.empty()
	x.mu.Lock()
	x.spare = r
	x.mu.Unlock()
	return nil
}

func (x *Index) incoming(n int) string {
	return x.opts.FS.PathJoin(x.dir, fmt.Sprintf("incoming-%d", n))
}

func (x *Index) writeTable(path string, fill func(keyWriter) error) error {
	// A file left by a crash may be a link to a live table, so it must not be written over.
	if err := x.opts.FS.Remove(path); err != nil && !isNotExist(err) {
		return err
	}
	f, err := x.opts.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(f), x.pebble.MakeWriterOptions(0, x.db.TableFormat()))
	return errors.Join(fill(w), w.Close())
}
