package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/cmd/beacon/internal/control"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/log"
)

const stoppedStorePoll = 100 * time.Millisecond

// eventReader visits each event once, whether a beacon is running, starts or stops meanwhile.
type eventReader struct {
	dir     string
	next    engine.Offset
	visit   func(*engine.Event) error
	damaged func(*engine.Damage)
	lastEnd string // How the log's files ended when they were last read.
}

func (r *eventReader) read(ctx context.Context, follow bool) error {
	for {
		client, err := control.Dial(r.dir)
		if err == nil {
			err = client.Events(ctx, r.next, follow, r.onEvent, r.onDamage)
		}
		if errors.Is(err, control.ErrNotRunning) {
			err = r.readFiles(ctx)
			if errors.Is(err, fs.ErrNotExist) && r.lastEnd != r.end() {
				continue // A beacon has started, and removed a segment.
			}
		}
		if err != nil || !follow {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(stoppedStorePoll):
		}
	}
}

func (r *eventReader) onEvent(ev *engine.Event) error {
	if ev.Offset < r.next {
		return nil
	}
	r.next = ev.Offset + 1
	return r.visit(ev)
}

func (r *eventReader) onDamage(d *engine.Damage) {
	if d.To > r.next {
		r.next = d.To
		r.damaged(d)
	}
}

func (r *eventReader) logDir() string { return filepath.Join(r.dir, "log") }

// end changes whenever the log does.
func (r *eventReader) end() string {
	entries, _ := os.ReadDir(r.logDir())
	end := fmt.Sprint(len(entries))
	for _, entry := range entries[max(0, len(entries)-2):] { // The last may not be a segment.
		if info, err := entry.Info(); err == nil {
			end += fmt.Sprint(" ", info.Name(), info.Size(), info.ModTime())
		}
	}
	return end
}

// readFiles reads the log without the store's lock, which a beacon may want at any moment. That is
// safe because a segment's records never change.
func (r *eventReader) readFiles(ctx context.Context) error {
	end := r.end()
	if end == r.lastEnd {
		return nil
	}
	r.lastEnd = end
	l, err := log.Open(r.logDir(), log.Options{FS: vfs.Default, ReadOnly: true})
	if err != nil {
		return err
	}
	defer l.Close()
	var from engine.Offset
	for i, s := range l.Segments() {
		if i == 0 || s.Base <= r.next {
			from = s.Base
		}
	}
	var ev engine.Event
	return l.Scan(from, l.End(), func(at, _ log.Offset, encoded []byte) error {
		if err := ev.UnmarshalBinary(encoded); err != nil {
			return fmt.Errorf("log offset %d: %w", at, err)
		}
		ev.Offset = at
		return errors.Join(r.onEvent(&ev), ctx.Err())
	}, r.onDamage)
}
