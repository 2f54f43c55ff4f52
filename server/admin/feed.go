package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
)

// Feed visits each event of a store once, whether a beacon is running, starts or stops meanwhile.
// It takes no lock.
type Feed struct {
	// After, or else From, is where it starts. Both move past each event that it reads.
	After   engine.Position
	From    engine.Offset
	Filter  Filter
	Follow  bool
	Visit   func(*engine.Event) error
	Damaged func(*engine.Damage)
	Warn    func(error)
	// Progress, if set, gets the position of the latest event that the filter left out, unless a match
	// has followed it: within about a second, and before Read returns. It never runs beside Visit.
	Progress func(engine.Position)

	progress    feedProgress
	lastWarning string
}

// Read returns at the end of the log of a store or a backup, or with Follow when ctx ends.
func (f *Feed) Read(ctx context.Context, dir string) error {
	f.progress.report = f.Progress
	defer f.progress.flush()
	if backup.Exists(dir) {
		if f.Follow {
			return fmt.Errorf("%s is a backup, and only a store can be followed", dir)
		}
		return backup.ReadFeed(ctx, dir, f.options(), f.onEvent)
	}
	client := &Client{dir: dir}
	for {
		err := client.feed(ctx, f)
		if errors.Is(err, ErrNotRunning) {
			// With Follow this returns nil when a beacon has started, which is then asked again.
			err = engine.ReadFeed(ctx, dir, f.options(), f.onEvent)
		}
		if err != nil || !f.Follow {
			return err
		}
	}
}

func (f *Feed) options() engine.Feed {
	return engine.Feed{After: f.After, From: f.From, Follow: f.Follow, OnDamage: f.onDamage, OnWarning: f.onWarning}
}

// onEvent applies the filter, since events that are read from the files have not passed it.
func (f *Feed) onEvent(ev *engine.Event) error {
	f.After = ev.Position
	f.From = ev.Offset + 1
	if !f.Filter.Matches(ev) {
		f.progress.pass(ev.Position)
		return nil
	}
	f.progress.forget()
	return f.Visit(ev)
}

// onPassed takes a beacon's report of progress, which has had its delay.
func (f *Feed) onPassed(position engine.Position) {
	f.After = position
	f.progress.pass(position)
	f.progress.flush()
}

func (f *Feed) onDamage(d *engine.Damage) {
	if d.To > f.From {
		f.From = d.To
		f.Damaged(d)
	}
}

// onWarning leaves out a repetition, which each reconnection would bring.
func (f *Feed) onWarning(err error) {
	if err.Error() != f.lastWarning {
		f.lastWarning = err.Error()
		f.Warn(err)
	}
}

// feed asks for f's events. If the beacon stops meanwhile, the error wraps ErrNotRunning.
func (c *Client) feed(ctx context.Context, f *Feed) error {
	ask := request{Operation: opFeed, After: f.After, From: f.From, Follow: f.Follow, Filter: f.Filter}
	_, err := call[bool](ctx, c, ask, func(r reply) error {
		switch {
		case r.Event != nil:
			return f.onEvent(r.Event)
		case r.Damage != nil:
			f.onDamage(r.Damage)
		case r.Warning != "":
			f.onWarning(errors.New(r.Warning))
		case r.Passed != nil:
			f.onPassed(*r.Passed)
		}
		return nil
	})
	return err
}

// feed sends the events that match, and how far it has passed over others.
func (s *Socket) feed(c session, r request) error {
	progress := feedProgress{report: func(passed engine.Position) { _ = c.sendNow(reply{Passed: &passed}) }}
	defer progress.flush()
	notify := func(notice reply) {
		progress.flush()
		_ = c.sendNow(notice)
	}
	options := engine.Feed{
		After:     r.After,
		From:      r.From,
		Follow:    r.Follow,
		OnDamage:  func(d *engine.Damage) { notify(reply{Damage: d}) },
		OnWarning: func(err error) { notify(reply{Warning: err.Error()}) },
	}
	return s.store.engine.Feed(c.ctx, options, func(ev *engine.Event) error {
		if !r.Filter.Matches(ev) {
			progress.pass(ev.Position)
			return nil
		}
		progress.forget()
		if r.Follow {
			return c.sendNow(reply{Event: ev})
		}
		return c.send(reply{Event: ev})
	})
}
