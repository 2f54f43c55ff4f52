package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
)

// clientVerbs talk to a beacon as a mail client does.
type clientVerbs struct {
	Tell   tellVerb   `cmd:"" help:"Send a Tell, or edit one."`
	Listen listenVerb `cmd:"" help:"Receive Tells into an inbox, resuming where it stopped."`
	Status statusVerb `cmd:"" help:"Show a beacon's health, limits and counts for a mailbox."`
	Wait   waitVerb   `cmd:"" help:"List the Tells after a cursor, waiting for one if need be."`
	Ack    ackVerb    `cmd:"" help:"Acknowledge Tells for one device."`
	Peek   peekVerb   `cmd:"" help:"List Tells by their senders' clocks, as older clients do."`
	Ping   pingVerb   `cmd:"" help:"Like peek, but wait for a Tell if there is none."`
}

// clientFlags are those of every client verb.
type clientFlags struct {
	Key     string          `required:"" env:"BEACON_KEY" placeholder:"FILE" help:"The mailbox's .key or .bin file."`
	Server  []client.Server `required:"" env:"BEACON_SERVER" placeholder:"ID=HOST:PORT" help:"A beacon; repeat it for the secondary, and for each node of a cluster. The id may be left out if the port is 50000 + id."`
	JSON    bool            `name:"json" help:"Print JSON lines."`
	Timeout *time.Duration  `placeholder:"DURATION" help:"How long a beacon may stay silent, beyond any hold (default 10s, and 15s for a Tell)."`
}

// Validate must be called by a verb that has one of its own.
func (f *clientFlags) Validate() error {
	switch {
	case f.Key == "":
		return errors.New("--key must name the mailbox's .key or .bin file")
	case len(f.Server) == 0:
		return errors.New("--server must name a beacon as ID=HOST:PORT, like 11=127.0.0.1:50011")
	case f.Timeout != nil && *f.Timeout <= 0:
		return fmt.Errorf("--timeout must be more than 0, not %s", f.Timeout)
	}
	return nil
}

// replyCounterFlag belongs to the verbs that can send Ping or Peek.
type replyCounterFlag struct {
	LegacyReplyCounter string `enum:"restart,continue" default:"restart" help:"How the server encrypts replies to Ping and Peek: restart or continue."`
}

func (f replyCounterFlag) options() client.Options {
	return client.Options{ContinueLegacyCounter: f.LegacyReplyCounter == "continue"}
}

// beaconClients are the beacons of one mailbox, the primary first.
type beaconClients []*client.Client

func (f *clientFlags) connect(options client.Options) (beaconClients, error) {
	key, err := coins.ReadKey(f.Key)
	if err != nil {
		return nil, err
	}
	if f.Timeout != nil {
		options.Timeout = *f.Timeout
	}
	options.OnFailover = func(reason error) {
		f.output().note("failed_over", "%v. Another node is used", reason)
	}
	return client.NewBeacons(key, f.Server, options)
}

// namesOneBeacon reports whether all servers have the same RAIDA id.
func (f *clientFlags) namesOneBeacon() bool {
	return !slices.ContainsFunc(f.Server, func(s client.Server) bool { return s.RAIDA != f.Server[0].RAIDA })
}

func (beacons beaconClients) close() {
	for _, beacon := range beacons {
		_ = beacon.Close() // Only idle connections are left.
	}
}

// beaconQuery asks one beacon and prints the answer, and reports whether it listed mail.
type beaconQuery func(ctx context.Context, beacon *client.Client) (mail bool, err error)

// askEach asks every beacon in turn, whether or not the others fail.
func (beacons beaconClients) askEach(ctx context.Context, out *clientOutput, query beaconQuery) error {
	var last error
	for _, beacon := range beacons {
		if _, err := query(ctx, beacon); err != nil {
			if last != nil {
				out.note("failed", "%v", last)
			}
			last = err
		}
	}
	return explainInterrupt(ctx, last)
}

// askUntilMail parks a query on all beacons at once, until one lists mail or all have ended.
func (beacons beaconClients) askUntilMail(ctx context.Context, out *clientOutput, query beaconQuery) error {
	parked, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		wg      sync.WaitGroup
		mu      sync.Mutex
		running = len(beacons)
		gotMail bool
		failure error
	)
	for _, beacon := range beacons {
		wg.Go(func() {
			mail, err := query(parked, beacon)
			mu.Lock()
			defer mu.Unlock()
			running--
			switch {
			case mail && err == nil:
				gotMail = true
				cancel()
			case err != nil && running > 0 && parked.Err() == nil:
				out.note("failed", "%v", err)
				failure = fmt.Errorf("%s failed, so mail may be waiting there", beacon.Server())
			case err != nil:
				failure = err
			}
		})
	}
	wg.Wait()
	if gotMail {
		return nil
	}
	return explainInterrupt(ctx, failure)
}

func explainInterrupt(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted before the beacon had finished answering")
	}
	return err
}

// checkHoldFlag accepts what the protocol can express.
func checkHoldFlag(hold time.Duration) error {
	if hold < time.Second || hold > 65535*time.Second {
		return fmt.Errorf("--hold must be from 1s to 18h, not %s", hold)
	}
	return nil
}
