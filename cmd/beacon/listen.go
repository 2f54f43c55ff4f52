package main

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
)

type listenVerb struct {
	clientFlags
	Inbox       string        `required:"" env:"BEACON_INBOX" placeholder:"DIR" help:"Where Tells and cursors are kept. It is created if need be."`
	Once        bool          `help:"Catch up and exit."`
	Device      *deviceFlag   `placeholder:"N" help:"An id from 0 to 255 that no other device of the mailbox uses. Tells are acked under it, and beacons leave out what it has acked. Without it nothing is acked or left out."`
	SkipBacklog bool          `help:"With a new inbox, pass over the Tells that are already there."`
	Hold        time.Duration `default:"5m" help:"How long each poll may stay parked."`
	Health      time.Duration `default:"1m" help:"How often to check that each beacon is up."`
	Fallback    bool          `xor:"fallback" help:"Follow an older server with Ping and Peek even beyond loopback. They give the key to anybody who sees them."`
	NoFallback  bool          `xor:"fallback" help:"Never use Ping and Peek, even on loopback."`
	replyCounterFlag
}

func (*listenVerb) Help() string {
	return `Prints a line for each new Tell or edit, once it is safely in the inbox. It follows every beacon at once, reconnects by itself, and can be stopped at any point.

Examples:

  beacon listen --key 00060000000002.key --server 127.0.0.1:50011 --inbox inbox
  beacon listen --key me.bin --server a.example:50011 --server b.example:50014 --inbox inbox --once --json`
}

func (v *listenVerb) Validate() error {
	if err := v.clientFlags.Validate(); err != nil {
		return err
	}
	switch {
	case v.Inbox == "":
		return errors.New("--inbox must name a directory")
	case v.Health < time.Second:
		return errors.New("--health must be 1s or more")
	}
	return checkHoldFlag(v.Hold)
}

func (v *listenVerb) Run(ctx context.Context) error {
	beacons, err := v.connect(v.options())
	if err != nil {
		return err
	}
	defer beacons.close()
	inbox, err := client.OpenInbox(v.Inbox, beacons[0].Mailbox())
	if err != nil {
		return err
	}
	defer inbox.Close()

	out := v.output()
	printed := 0
	listener := client.Listener{
		Beacons: beacons, Store: inbox, Device: (*qmail.Device)(v.Device), SkipBacklog: v.SkipBacklog,
		Fallback: v.Fallback, NoFallback: v.NoFallback, Hold: v.Hold, HealthInterval: v.Health,
		OnTell: func(tell client.Tell) error {
			line := newTellLine(tell.Beacon, tell.Record, tell.Version, tell.Published)
			line.Edit = &tell.Edit
			line.Path = inbox.Path(tell.Record)
			printed++
			return out.result(line)
		},
		OnEvent: func(event client.Event) {
			routine := event.Kind == client.EventHealth || (event.Kind == client.EventCaughtUp && v.Once)
			if !routine {
				out.note(string(event.Kind), "%s", event)
			}
		},
	}
	if !v.Once {
		if err := listener.Listen(ctx); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
	err = listener.CatchUp(ctx)
	if err == nil && printed == 0 {
		out.note("no_mail", "no new mail for %s", beacons[0].Mailbox())
	}
	return explainInterrupt(ctx, err)
}
