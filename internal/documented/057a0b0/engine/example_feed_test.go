package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// sendHints calls push for each delivery, from where it last stopped until ctx ends. It saves its
// position after the push, so a crash can repeat a hint but never lose one.
func sendHints(ctx context.Context, e *engine.Engine, positionFile string, push func(qmail.Mailbox) error) error {
	feed := engine.Feed{Follow: true}
	saved, err := os.ReadFile(positionFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := feed.After.UnmarshalText(saved); err != nil {
		return err
	}
	// After ErrTrimmed or ErrOtherHistory, hint to every mailbox and start again without a position.
	return e.Feed(ctx, feed, func(ev *engine.Event) error {
		for _, d := range ev.Deliveries {
			// A hint names only the mailbox, since the record has the locker code. The woken device fetches it.
			if err := push(d.Mailbox); err != nil {
				return err
			}
		}
		if err := os.WriteFile(positionFile+".new", []byte(ev.Position.String()), 0o600); err != nil {
			return err
		}
		return os.Rename(positionFile+".new", positionFile)
	})
}

// This sends a push hint for each delivery, and resumes where it stopped.
func ExampleEngine_Feed() {
	dir, err := os.MkdirTemp("", "beacon")
	check(err)
	defer os.RemoveAll(dir)
	e, err := engine.Open(context.Background(), filepath.Join(dir, "data"), engine.Options{RAIDA: new(qmail.RAIDA(11))})
	check(err)
	defer e.Close()

	tell := func(guid byte, to qmail.Serial) {
		record := qmail.SampleRecord(qmail.GUID{guid}, qmail.Mailbox{Serial: 1}, 0)
		_, err := e.Publish(engine.Publication{Record: record, To: []qmail.Mailbox{{Serial: to}}})
		check(err)
	}
	hints := make(chan qmail.Mailbox) // In the place of a push service.
	startSender := func() (stop func()) {
		ctx, cancel := context.WithCancel(context.Background())
		ended := make(chan error)
		go func() {
			ended <- sendHints(ctx, e, filepath.Join(dir, "position"), func(m qmail.Mailbox) error { hints <- m; return nil })
		}()
		return func() { cancel(); fmt.Println("the sender stopped:", <-ended) }
	}

	stop := startSender()
	tell(1, 2)
	fmt.Println("wake the devices of", <-hints)
	stop()

	tell(2, 3) // While nobody follows.
	stop = startSender()
	fmt.Println("wake the devices of", <-hints)
	stop()
	// Output:
	// wake the devices of 2@bit
	// the sender stopped: context canceled
	// wake the devices of 3@bit
	// the sender stopped: context canceled
}
