package event

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Errors of a feed, to test for with errors.Is.
var (
	ErrTrimmed      = errors.New("events were trimmed from the log before they were read")
	ErrOtherHistory = errors.New("the position is not in this log's history")
	ErrBehind       = errors.New("this node may be behind its cluster")
)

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
	// OnWarning, if set, is told when From lies before the log's start or past its end. It is also told
	// of ErrBehind where the feed can go on, and when that is over.
	OnWarning func(error)

	// FS holds the directory of ReadFeed. Nil is the real file system.
	FS vfs.FS
}

// FeedReader passes on each event and each span of damage once, and never skips a change in silence.
// It can go on in a log that was opened again, after another Seek.
type FeedReader struct {
	feed    Feed // Its After follows the events that are visited.
	visit   func(*Event) error
	stopped func() error

	scanFrom   Offset // Where the next scan starts. It must be a record's boundary, so it may lie before next.
	next       Offset // Nothing before it is passed on.
	lastChange ChangeID
	failure    error // Of a visit or a gap. It ends the feed.
}

// NewFeedReader returns a reader that asks stopped, before each event, whether to go on.
func NewFeedReader(feed Feed, visit func(*Event) error, stopped func() error) *FeedReader {
	return &FeedReader{feed: feed, visit: visit, stopped: stopped}
}

// After is the offset of the event after which the reader goes on, or zero if it has no position.
func (f *FeedReader) After() Offset { return f.feed.After.offset }

// Seek finds where the feed stands in a log.
func (f *FeedReader) Seek(l *Log) error {
	if f.feed.After.IsZero() {
		f.seekOffset(l)
		return nil
	}
	const causes = "a restore has undone it, or it is another store's; start again without a position"
	after := f.feed.After
	if epoch, held := l.EpochAt(after.offset); held && epoch != after.epoch {
		return fmt.Errorf("%w: another event has its offset %d, so %s", ErrOtherHistory, after.offset, causes)
	}
	if after.offset >= l.End() {
		return fmt.Errorf("%w: its offset %d is past the log's end, so unless this is an older copy, %s", ErrOtherHistory, after.offset, causes)
	}
	f.scanFrom = after.offset
	f.next = max(f.next, after.offset+1)
	f.lastChange = after.lastChange
	return nil
}

func (f *FeedReader) seekOffset(l *Log) {
	from := f.feed.From
	f.scanFrom = l.ScanStart(from)
	f.next = max(f.next, from)
	state, _ := l.stateAt(f.scanFrom)
	f.lastChange = state.LastChange

	if f.feed.OnWarning == nil || from == 0 {
		return
	}
	if from < f.scanFrom {
		f.feed.OnWarning(fmt.Errorf("%w: it now starts at offset %d, not %d", ErrTrimmed, f.scanFrom, from))
	} else if from > l.End() {
		f.feed.OnWarning(fmt.Errorf("offset %d is past the log's end at %d, so events before it are skipped: a restore may have undone it", from, l.End()))
	}
}

// Read visits the events up to an offset.
func (f *FeedReader) Read(l *Log, end Offset) error {
	onEvent := func(ev *Event, _ Offset) error { return f.passEvent(l, ev) }
	onGap := func(d *Damage) {
		if f.failure == nil && d.To > f.next {
			f.failure = f.passGap(l, d)
		}
	}
	err := l.Scan(Span{From: f.scanFrom, To: end}, onEvent, onGap)
	f.scanFrom = max(f.scanFrom, end)
	if f.failure != nil {
		return f.failure
	}
	return err
}

func (f *FeedReader) passEvent(l *Log, ev *Event) error {
	f.lastChange = f.lastChange.after(ev)
	if f.failure != nil {
		return f.failure
	}
	if err := f.stopped(); err != nil {
		return err
	}
	if ev.Offset < f.next {
		return nil
	}
	epoch, _ := l.EpochAt(ev.Offset) // If it has just been trimmed, the position is judged without.
	ev.Position = Position{offset: ev.Offset, epoch: epoch, lastChange: f.lastChange}
	f.feed.After = ev.Position
	f.next = ev.Offset + 1
	f.failure = f.visit(ev)
	return f.failure
}

// passGap moves past a span that cannot be read, and returns an error if the feed must end there.
func (f *FeedReader) passGap(l *Log, d *Damage) error {
	logStart := l.ScanStart(0)
	gap := Span{From: max(d.From, f.next), To: max(d.To, logStart)}
	harmless := l.Absent(d) && l.OnlyHousekeepingIn(gap, f.lastChange)
	if after, known := l.stateAt(gap.To); known {
		f.lastChange = after.LastChange
	}
	f.next = gap.To

	trimmed := d.To <= logStart
	wantsOldest := f.feed.From == 0 && f.feed.After.IsZero()
	switch {
	case harmless:
		return nil
	case trimmed && wantsOldest: // The oldest event is simply a later one.
		return nil
	case trimmed:
		return fmt.Errorf("%w: it now starts at offset %d, and the feed had reached %d; start again without a position", ErrTrimmed, logStart, d.From)
	case f.feed.OnDamage != nil:
		f.feed.OnDamage(d)
		return nil
	case d.CostsRecords():
		return d
	}
	return nil
}
