package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log"
)

// Errors of a feed, to test for with errors.Is.
var (
	ErrTrimmed      = errors.New("events were trimmed from the log before they were read")
	ErrOtherHistory = errors.New("the position is not in this log's history")
)

// stoppedStorePoll is how often a follower of a stopped store looks whether somebody has opened it.
const stoppedStorePoll = 50 * time.Millisecond

// Feed says which of the log's events to visit. The zero value is all that the log still has.
type Feed struct {
	// After resumes just after an event. If a restore has undone that event, the feed fails with
	// ErrOtherHistory.
	After Position
	// From starts at an offset instead, which cannot tell one history from another.
	From Offset
	// Follow waits for more events.
	Follow bool

	// OnDamage is told of events that cannot be read, and the feed goes on. Without it the feed
	// fails with the *Damage.
	OnDamage func(*Damage)
	// OnWarning, if set, is told when From lies before the log's start or past its end.
	OnWarning func(error)

	// FS holds the directory of ReadFeed. Nil is the real file system.
	FS vfs.FS
}

// Feed visits events in order, each once it is durable and readers can see what it did. The event is
// valid during the call, and its Position resumes after it. A slow visit holds up nobody but Close.
//
// It never skips in silence: if the log was trimmed past a publication, ack, retirement, purge, block or
// unblock that it had yet to visit, it fails with ErrTrimmed. With Follow it is woken by each commit,
// until ctx ends or the engine closes, and returns why.
func (e *Engine) Feed(ctx context.Context, f Feed, visit func(*Event) error) error {
	return e.feed(ctx, &feed{Feed: f, visit: visit})
}

// Events is Feed from an offset, but it passes over whatever has expired and can no longer be read.
func (e *Engine) Events(ctx context.Context, from Offset, follow bool, visit func(*Event) error, damaged func(*Damage)) error {
	return e.feed(ctx, &feed{visit: visit, lenient: true, Feed: Feed{From: from, Follow: follow, OnDamage: damaged}})
}

func (e *Engine) feed(ctx context.Context, f *feed) error {
	if err := e.calls.enter(); err != nil {
		return err
	}
	defer e.calls.leave()
	f.stopped = func() error { return e.calls.stopped(ctx) }
	if e.member != nil && f.After.offset >= e.events.End() { // It may be from a node that is ahead.
		if err := e.catchUpTo(f.After.offset); err != nil {
			return err
		}
	}
	if err := f.seek(e.events); err != nil {
		return err
	}
	for {
		end, grown := e.projection.visible.watch()
		if err := f.read(e.events, end); err != nil || !f.Follow {
			return err
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return f.stopped()
		case <-e.calls.life.Done():
			return ErrClosed
		}
	}
}

// ReadFeed is Feed for a store that this program has not opened. It takes no lock, so it never keeps
// a beacon from starting, and it visits only what is durable even if one starts or stops meanwhile.
// With Follow it then waits until the log changes, and returns nil: somebody has opened the store,
// and their Feed needs no polling.
func ReadFeed(ctx context.Context, dir string, options Feed, visit func(*Event) error) error {
	files := cmp.Or(options.FS, vfs.Default)
	path := files.PathJoin(dir, logDir)
	f := feed{Feed: options, visit: visit, stopped: ctx.Err}
	for {
		before := log.Fingerprint(files, path)
		unchanged := func() bool { return log.Fingerprint(files, path) == before }
		err := f.readFiles(&directory{fs: files, dir: dir})
		if errors.Is(err, fs.ErrNotExist) && !unchanged() {
			continue // A beacon has started, and removed a segment.
		}
		for ; err == nil && f.Follow && unchanged(); err = ctx.Err() {
			time.Sleep(stoppedStorePoll)
		}
		return err
	}
}

// feed passes on each event and each piece of damage once. Its After follows the events that it visits.
type feed struct {
	Feed
	visit   func(*Event) error
	stopped func() error
	lenient bool // Pass over what has expired.

	scanned    Offset // Where the next scan starts.
	next       Offset // Nothing before it is passed on.
	lastChange changeID
	failure    error
}

func (f *feed) readFiles(store *directory) error {
	if err := store.checkRestored(); err != nil { // Its log may have events that the restore will cut.
		return err
	}
	l, err := log.OpenDurable(store.fs, store.path(logDir))
	if err != nil {
		return err
	}
	defer l.Close()
	events := &eventLog{Log: l}
	if err := f.seek(events); err != nil {
		return err
	}
	return f.read(events, l.End())
}

func (f *feed) seek(l *eventLog) error {
	if f.After.IsZero() {
		f.seekOffset(l)
		return nil
	}
	at := f.After.offset
	const causes = "a restore has undone it, or it is another store's; start again without a position"
	if epoch, held := l.EpochAt(at); held && epoch != f.After.epoch {
		return fmt.Errorf("%w: another event has its offset %d, so %s", ErrOtherHistory, at, causes)
	} else if at >= l.End() {
		return fmt.Errorf("%w: its offset %d is past the log's end, so unless this is an older copy, %s", ErrOtherHistory, at, causes)
	}
	f.scanned, f.next, f.lastChange = at, max(f.next, at+1), f.After.lastChange
	return nil
}

func (f *feed) seekOffset(l *eventLog) {
	f.scanned, f.next = l.ScanStart(f.From), max(f.next, f.From)
	began, _ := l.stateAt(f.scanned)
	f.lastChange = began.lastChange
	switch {
	case f.OnWarning == nil || f.From == 0:
	case f.From < f.scanned:
		f.OnWarning(fmt.Errorf("%w: it now starts at offset %d, not %d", ErrTrimmed, f.scanned, f.From))
	case f.From > l.End():
		f.OnWarning(fmt.Errorf("offset %d is past the log's end at %d, so events before it are skipped: a restore may have undone it", f.From, l.End()))
	}
}

func (f *feed) read(l *eventLog, end Offset) error {
	err := l.scan(span{f.scanned, end}, func(ev *Event, _ Offset) error {
		f.lastChange = f.lastChange.after(ev)
		if err := cmp.Or(f.failure, f.stopped()); err != nil || ev.Offset < f.next {
			return err
		}
		epoch, _ := l.EpochAt(ev.Offset) // If it has just been trimmed, the position is judged without.
		f.After, f.next = Position{ev.Offset, epoch, f.lastChange}, ev.Offset+1
		ev.Position = f.After
		return f.visit(ev)
	}, func(d *Damage) {
		if f.failure == nil && d.To > f.next {
			f.failure = f.passGap(l, d)
		}
	})
	f.scanned = max(f.scanned, end)
	return cmp.Or(f.failure, err)
}

// passGap judges a stretch of the log that cannot be read.
func (f *feed) passGap(l *eventLog, d *Damage) error {
	start := l.ScanStart(0)
	trimmed, gap := d.To <= start, span{max(d.From, f.next), max(d.To, start)}
	harmless := l.Absent(d) && l.onlyHousekeepingIn(gap, f.lastChange)
	begun := f.From != 0 || !f.After.IsZero() // Otherwise the oldest event is simply a later one.
	if after, known := l.stateAt(gap.to); known {
		f.lastChange = after.lastChange
	}
	switch f.next = gap.to; {
	case harmless, trimmed && !begun, f.lenient && !l.matters(d):
	case trimmed:
		return fmt.Errorf("%w: it now starts at offset %d, and the feed had reached %d; start again without a position", ErrTrimmed, start, d.From)
	case f.OnDamage != nil:
		f.OnDamage(d)
	case d.CostsRecords():
		return d
	}
	return nil
}

// onlyHousekeepingIn reports whether the segment after a gap shows that the last change is still
// the one before it. Format 1 notes no changes, but it does note the latest publication.
func (l *eventLog) onlyHousekeepingIn(gap span, before changeID) bool {
	after, known := l.stateAt(gap.to)
	return known && after.lastChange == before && (after.newest == 0 || after.newest < gap.from)
}

// stateAt is the state in the header of the segment that begins at an offset, if there is one.
func (l *eventLog) stateAt(base Offset) (s state, ok bool) {
	segments := l.Segments()
	if i := slices.IndexFunc(segments, func(s log.Segment) bool { return s.Base == base }); i >= 0 {
		s, _, ok = decodeHeader(segments[i].State)
	}
	return s, ok
}

// visibleEnd is how far readers can see the log's events, and wakes the feeds that wait for more.
type visibleEnd struct {
	mu    sync.Mutex
	end   Offset
	grown chan struct{} // Nil while nobody waits.
}

func (v *visibleEnd) advance(end Offset) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.end = end; v.grown != nil {
		close(v.grown)
		v.grown = nil
	}
}

// watch returns the end, and a channel that is closed when it moves.
func (v *visibleEnd) watch() (Offset, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.grown == nil {
		v.grown = make(chan struct{})
	}
	return v.end, v.grown
}
