package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

const followInterval = 50 * time.Millisecond

// HeldTell is a Tell as an operator sees it.
type HeldTell struct {
	Offset    Offset
	Cursor    qmail.Cursor
	Version   qmail.Version
	Published time.Time
	Age       time.Duration // Running time since then, which is what retention counts.
	AckedBy   []qmail.Device
	Record    qmail.Record // Nil if it is damaged, and then Published and Age are zero.
}

// Inspect lists all that a mailbox holds, in order, damaged Tells included.
func (e *Engine) Inspect(m qmail.Mailbox) (tells []HeldTell, err error) {
	err = e.consistently(func(v *view) error {
		var sizes []uint32
		tells = nil
		err := e.index.Scan(m, index.Offset(v.horizon), func(entry index.Entry, acked index.Devices) bool {
			tells = append(tells, HeldTell{Offset: Offset(entry.Offset), Version: entry.Version, AckedBy: slices.Collect(acked.All())})
			sizes = append(sizes, entry.Size)
			return true
		})
		var ev Event
		for i := 0; i < len(tells) && err == nil; i++ {
			t := &tells[i]
			t.Cursor, _ = e.cursor(t.Offset, v)
			if _, err = e.readPublication(m, t.Offset, sizes[i], &ev, nil); err == nil {
				t.Record, t.Published, t.Age = ev.Record, ev.Time, e.running()-ev.Running
			} else if errors.Is(err, errDamaged) {
				err = nil
			}
		}
		return err
	})
	return tells, err
}

// Count reads the whole index, and returns how many mailboxes hold a Tell and how many Tells they hold.
func (e *Engine) Count() (mailboxes, tells int64, err error) {
	err = e.survey(func(s *index.Snapshot) error {
		mailboxes, tells, err = s.Count()
		return err
	})
	return mailboxes, tells, err
}

// survey runs a long read on a snapshot of the index, without holding up any request.
func (e *Engine) survey(read func(*index.Snapshot) error) error {
	e.surveys.RLock()
	defer e.surveys.RUnlock()
	if e.index == nil { // It changes only under surveys too.
		return e.unavailable()
	}
	s, err := e.index.Snapshot()
	if err != nil {
		return err
	}
	err = read(s)
	_ = s.Close() // It repeats the error of the read, if any.
	return err
}

// Events visits the log's durable events from an offset on, expired ones included while their
// segment lasts. The event is valid during the call. Damage goes to damaged, and the rest goes
// on. With follow it waits for more until ctx ends or the engine closes, and returns why.
func (e *Engine) Events(ctx context.Context, from Offset, follow bool, visit func(*Event) error, damaged func(*Damage)) error {
	next := Offset(0)
	for i, s := range e.segments.Segments() {
		if i == 0 || s.Base <= from {
			next = s.Base
		}
	}
	for {
		end := e.log.End()
		err := e.scanEvents(next, end, func(ev *Event, _ Offset, _ int) error {
			if err := e.stopped(ctx); err != nil || ev.Offset < from {
				return err
			}
			return visit(ev)
		}, func(d *log.Damage) {
			if d.To > max(from, e.view.Load().horizon) {
				damaged(d)
			}
		})
		if err != nil || !follow {
			return err
		}
		next = end
		time.Sleep(followInterval)
		if err := e.stopped(ctx); err != nil {
			return err
		}
	}
}

func (e *Engine) stopped(ctx context.Context) error {
	if e.life.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}
