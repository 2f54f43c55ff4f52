package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

var errNoBeacon = errors.New("no beacon was given")

// A long list can run into a beacon's rate limit. Those whom it refuses are tried again after a
// pause, which doubles up to about the time that the limit's burst takes to refill.
const (
	firstLimitPause = time.Second
	maxLimitPause   = 8 * time.Second
	maxLimitPauses  = 10
)

// finalForRecipient are the statuses of a malformed Tell, and then those of a fee or blacklist
// gate. They are verdicts, so the next beacon is not asked.
var finalForRecipient = []wire.Status{
	wire.StatusBadLength, wire.StatusBadField,
	wire.StatusFeeTooLow, wire.StatusFeeRequired, wire.StatusSenderBlocked, wire.StatusSenderClass,
}

// refusalsOfSender are the statuses that a beacon gives before it looks at the recipient.
var refusalsOfSender = []wire.Status{
	wire.StatusWrongRAIDA, wire.StatusUnknownGroup, wire.StatusUnknownCommand,
	wire.StatusUnknownKeyCoin, wire.StatusBadChallenge, wire.StatusUnknownMailbox, wire.StatusWrongAN,
}

// Send publishes a record for each recipient, on the first of the beacons that takes it for that
// one. A recipient does not go on to the next beacon after a verdict: that the Tell is malformed,
// or that a gate refuses it for good. A mailbox that is given twice counts once.
//
// The error is nil only if every recipient got the Tell, and else wraps each cause. The receipt
// has everybody's fate in both cases, unless the Tell was too faulty to send at all.
//
// A beacon that failed may have delivered the Tell too, and a [Listener] then reports it once. If a
// node of a cluster got the Tell and did not answer, Send takes up to 6 seconds more, so that this copy
// cannot undo an edit that follows. It fails if ctx ends before that.
func Send(ctx context.Context, beacons []*Client, record qmail.Record, to ...qmail.Mailbox) (Receipt, error) {
	return SendEnvelope(ctx, beacons, record, qmail.EnvelopeTo(to...))
}

// SendEnvelope is Send with fees, and with recipients marked as to, cc or bcc.
func SendEnvelope(ctx context.Context, beacons []*Client, record qmail.Record, e qmail.Envelope) (Receipt, error) {
	if len(beacons) == 0 {
		return Receipt{}, errNoBeacon
	}
	for _, beacon := range beacons {
		if err := beacon.checkTell(record, e.Recipients); err != nil {
			return Receipt{}, err
		}
	}
	fates := fatesOf(e)
	for _, beacon := range beacons {
		beacon.tellPending(ctx, record, fates)
		if ctx.Err() != nil {
			break
		}
	}
	receipt := newReceipt(fates)
	var unsettled error
	for _, beacon := range beacons {
		err := beacon.unsettled.awaitReturn(ctx, record)
		// One address is most often a single beacon, where a Tell that has been delivered is done.
		if beacon.isCluster() {
			unsettled = cmp.Or(unsettled, err)
		}
	}
	return receipt, cmp.Or(receipt.err(), unsettled)
}

// fatesOf lists each mailbox once, so that no fee is paid twice. It keeps its first kind and its
// first fee locker, or else gets the envelope's.
func fatesOf(e qmail.Envelope) []Fate {
	var fates []Fate
	for _, recipient := range e.Recipients {
		i := slices.IndexFunc(fates, func(f Fate) bool { return f.Recipient.Mailbox == recipient.Mailbox })
		if i < 0 {
			fates = append(fates, Fate{Recipient: recipient})
		} else if fates[i].Recipient.FeeLocker.IsZero() {
			fates[i].Recipient.FeeLocker = recipient.FeeLocker
		}
	}
	for i := range fates {
		fates[i].Recipient.FeeLocker = cmp.Or(fates[i].Recipient.FeeLocker, e.FeeLocker)
	}
	return fates
}

// attempt is one beacon's try for one recipient.
type attempt struct {
	fate   *Fate
	server Server // The node that took it.
	err    error
}

// tellPending offers the Tell for each recipient who has neither got it nor had a verdict.
func (c *Client) tellPending(ctx context.Context, record qmail.Record, fates []Fate) {
	var attempts []*attempt
	for i, fate := range fates {
		hadVerdict := slices.ContainsFunc(fate.Failures, func(err error) bool { return hasStatus(err, finalForRecipient...) })
		if !fate.Delivered && !hadVerdict {
			attempts = append(attempts, &attempt{fate: &fates[i]})
		}
	}
	working := c.tellEach(ctx, record, attempts)
	if working && len(attempts) > 1 {
		c.retryLimited(ctx, record, attempts)
	}
	for _, a := range attempts {
		if a.err != nil {
			a.fate.Failures = append(a.fate.Failures, a.err)
			continue
		}
		a.fate.Delivered = true
		a.fate.Server = a.server
	}
}

// tellEach sends one request for each recipient, since a reply has one status, and that is 250 if
// anybody got the Tell. They go one by one: raidax stops answering when connections come together.
// It reports false if it gave the beacon up.
func (c *Client) tellEach(ctx context.Context, record qmail.Record, attempts []*attempt) (working bool) {
	var giveUp error
	lastAnswer := time.Now()
	for _, a := range attempts {
		if giveUp != nil {
			a.err = giveUp
			continue
		}
		a.server, a.err = c.tellOne(ctx, record, a.fate.Recipient)
		switch {
		case failsForAll(a.err):
			giveUp = a.err
		case !isOutage(a.err):
			lastAnswer = time.Now()
		case time.Since(lastAnswer) >= c.options.TellTimeout:
			giveUp = fmt.Errorf("not tried on a beacon that kept failing for others: %w", a.err)
		}
	}
	return giveUp == nil
}

// failsForAll reports whether err would be the same for any other recipient.
func failsForAll(err error) bool {
	if refusal, refused := errors.AsType[*StatusError](err); refused {
		return slices.Contains(refusalsOfSender, refusal.Status)
	}
	return err != nil
}

// isOutage reports whether err says that the beacon or its gate is failing. That may hold for one
// recipient alone, or take seconds for each of them.
func isOutage(err error) bool {
	refusal, refused := errors.AsType[*StatusError](err)
	return refused && refusal.Status.Retryable() && refusal.Status != wire.StatusLimited
}

// retryLimited repeats the attempts that got status 160, for as long as a pause helps any of them.
// A pause mends a rate limit, but not a full mailbox, which has the same status.
func (c *Client) retryLimited(ctx context.Context, record qmail.Record, attempts []*attempt) {
	limited := limitedAmong(attempts)
	for pauses := 0; len(limited) > 0 && pauses < maxLimitPauses; pauses++ {
		_ = sleep(ctx, min(firstLimitPause<<pauses, maxLimitPause)) // If ctx ends, the attempts get its error.
		working := c.tellEach(ctx, record, limited)
		still := limitedAmong(limited)
		if !working || len(still) == len(limited) {
			return
		}
		limited = still
	}
}

func limitedAmong(attempts []*attempt) []*attempt {
	var limited []*attempt
	for _, a := range attempts {
		if hasStatus(a.err, wire.StatusLimited) {
			limited = append(limited, a)
		}
	}
	return limited
}

// tellOne returns the node that took the Tell.
func (c *Client) tellOne(ctx context.Context, record qmail.Record, to qmail.Recipient) (Server, error) {
	if err := c.unsettled.awaitOtherForms(ctx, record); err != nil {
		return Server{}, err
	}
	envelope := qmail.Envelope{Recipients: []qmail.Recipient{to}}
	reply, err := c.do(ctx, request{
		build:       func() ([]byte, wire.Call) { return c.caller.AppendTellEnvelope(nil, record, envelope) },
		hold:        c.options.TellTimeout - c.options.Timeout, // The time at the gate.
		onAbandoned: func(err error) { c.noteUnanswered(record, err) },
	})
	if err != nil {
		return Server{}, err
	}
	return reply.from.server, nil
}
