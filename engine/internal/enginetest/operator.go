package enginetest

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// stillClock moves only when a test moves it.
type stillClock struct{ elapsed, setBack time.Duration }

func (c *stillClock) Wall() time.Time          { return time.Unix(1e9, 0).Add(c.elapsed - c.setBack) }
func (c *stillClock) Monotonic() time.Duration { return c.elapsed }

// OpenStill returns an engine whose time and upkeep go on only in Pass.
func OpenStill(t testing.TB, opts engine.Options) *Beacon {
	opts.Clock = &stillClock{}
	opts.ManualUpkeep = true
	opts.SegmentSize = engine.MinSegmentSize
	return OpenInMemory(t, opts)
}

// Pass moves the clock of OpenStill on, and runs the upkeep.
func (b *Beacon) Pass(d time.Duration) {
	b.T.Helper()
	b.Opts.Clock.(*stillClock).elapsed += d
	Must(b.T, b.Upkeep())
}

// SetClockBack moves only the wall clock of OpenStill.
func (b *Beacon) SetClockBack(d time.Duration) { b.Opts.Clock.(*stillClock).setBack += d }

// MustPurge purges.
func (b *Beacon) MustPurge(p engine.Purge) engine.PurgeResult {
	b.T.Helper()
	result, err := b.Purge(b.T.Context(), p, nil)
	Must(b.T, err)
	return result
}

// MustUnpurge unpurges.
func (b *Beacon) MustUnpurge(u engine.Unpurge) engine.UnpurgeResult {
	b.T.Helper()
	result, err := b.Unpurge(b.T.Context(), u, nil)
	Must(b.T, err)
	return result
}

// Rebuild replays the log into a new index, and keeps the cursors.
func (b *Beacon) Rebuild() {
	b.T.Helper()
	Must(b.T, b.Close())
	Must(b.T, engine.Rebuild(b.T.Context(), b.Dir, b.Opts, true))
	b.Open()
}

// WantSound verifies the store.
func (b *Beacon) WantSound() {
	b.T.Helper()
	v, err := b.Verify(b.T.Context(), nil)
	Must(b.T, err)
	if !v.Sound() {
		b.T.Fatalf("the index differs from a replay: %+v", v)
	}
}

// EventsOf lists the log's events of some kinds. Their slices are not valid.
func (b *Beacon) EventsOf(kinds ...engine.EventKind) (events []engine.Event) {
	b.T.Helper()
	Must(b.T, b.Feed(b.T.Context(), engine.Feed{}, func(ev *engine.Event) error {
		if slices.Contains(kinds, ev.Kind) {
			events = append(events, *ev)
		}
		return nil
	}))
	return events
}

// Rot changes a byte of the event at each offset, while the engine is stopped.
func (b *Beacon) Rot(offsets ...engine.Offset) {
	b.T.Helper()
	const frameHeaderSize = 12
	segments := b.Segments()
	Must(b.T, b.Close())
	for _, at := range offsets {
		for _, s := range segments {
			if base := s.End - engine.Offset(s.Size); base <= at && at < s.End {
				b.Overwrite(s, int64(at-base)+frameHeaderSize, []byte{0xff})
			}
		}
	}
	b.Open()
}

// Segments lists the log's files.
func (b *Beacon) Segments() []engine.File {
	b.T.Helper()
	files, release, err := b.Pin()
	Must(b.T, err)
	release()
	return slices.DeleteFunc(files, func(f engine.File) bool { return f.End == 0 })
}

// Overwrite damages a file of a store in memory.
func (b *Beacon) Overwrite(file engine.File, position int64, data []byte) {
	b.T.Helper()
	f, err := b.Opts.FS.OpenReadWrite(b.Dir+"/"+file.Path, vfs.WriteCategoryUnspecified)
	Must(b.T, err)
	_, err = f.WriteAt(data, position)
	Must(b.T, errors.Join(err, f.Close()))
}

// Held lists all that a mailbox holds.
func Held(t testing.TB, e *engine.Engine, m qmail.Mailbox) (tells []engine.HeldTell) {
	t.Helper()
	Must(t, e.InspectEach(t.Context(), m, func(tell *engine.HeldTell) error {
		tell.Record = slices.Clone(tell.Record)
		tells = append(tells, *tell)
		return nil
	}))
	return tells
}

// MustBlock returns how many blocks are new.
func (b *Beacon) MustBlock(blocks ...engine.Block) int {
	b.T.Helper()
	added, err := b.Block(blocks...)
	Must(b.T, err)
	return added
}

// MustUnblock returns how many blocks there were.
func (b *Beacon) MustUnblock(blocks ...engine.Block) int {
	b.T.Helper()
	removed, err := b.Unblock(blocks...)
	Must(b.T, err)
	return removed
}

// WantBlocks checks the whole list.
func (b *Beacon) WantBlocks(want ...engine.Block) {
	b.T.Helper()
	Equal(b.T, "the block list", fmt.Sprint(b.Blocks()), fmt.Sprint(want))
}
