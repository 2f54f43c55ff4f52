package engine_test

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/qmail"
)

// The names in the prose of docs/feed.md, with their signatures.
var (
	_ func(context.Context, string, engine.Feed, func(*engine.Event) error) error = engine.ReadFeed
	_ func(context.Context, string, engine.Feed, func(*engine.Event) error) error = backup.ReadFeed

	_ = engine.Feed{From: engine.Offset(0), OnDamage: func(*engine.Damage) {}}
	_ = []error{engine.ErrTrimmed, engine.ErrOtherHistory, &engine.Damage{}}
)

// follow is the block of docs/feed.md.
func follow(ctx context.Context, e *engine.Engine, saved engine.Position, push func(qmail.Mailbox) error, save func(engine.Position) error) error {
	err := e.Feed(ctx, engine.Feed{After: saved, Follow: true}, func(ev *engine.Event) error {
		for _, d := range ev.Deliveries {
			if err := push(d.Mailbox); err != nil {
				return err
			}
		}
		return save(ev.Position)
	})
	return err
}

func ExampleReadFeed() {
	dir, err := os.MkdirTemp("", "beacon")
	check(err)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	e, err := engine.Open(ctx, dir, engine.Options{RAIDA: new(qmail.RAIDA(11))})
	check(err)
	for _, to := range []qmail.Serial{2, 3} {
		record := qmail.SampleRecord(qmail.NewGUID(), qmail.Mailbox{Serial: 1}, 0)
		_, err := e.Publish(engine.Publication{Record: record, To: []qmail.Mailbox{{Serial: to}}})
		check(err)
	}

	// Follow the open store as far as its first Tell.
	var saved engine.Position
	pushed := false
	push := func(mailbox qmail.Mailbox) error {
		fmt.Println("while open:", mailbox)
		pushed = true
		return nil
	}
	save := func(position engine.Position) error {
		saved = position
		if pushed {
			return io.EOF
		}
		return nil
	}
	fmt.Println(follow(ctx, e, saved, push, save))
	check(e.Close())

	check(engine.ReadFeed(ctx, dir, engine.Feed{After: saved}, func(ev *engine.Event) error {
		for _, d := range ev.Deliveries {
			fmt.Println("once stopped:", d.Mailbox)
		}
		return nil
	}))
	// Output:
	// while open: 2@bit
	// EOF
	// once stopped: 3@bit
}
