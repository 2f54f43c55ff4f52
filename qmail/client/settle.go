package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

// Settling
//
// A Tell that got no answer may still be waiting in a node. If its sender went on to edit it through
// another node, the old bytes could land last, and count as the newest edit. But a node decides a write
// within 5 s of its arrival or never, not counting up to 10 s at an upstream's gate. So:
//
//   - The connection is reset, so the system does not go on sending the Tell once the network is back.
//   - The same bytes may be sent again at once. Other bytes under that GUID wait until both times are over.
//   - Send returns only after the 5 s, since its caller's next step may be another process. It does not
//     wait out a gate, which the beacon may not even have.
//
// An ack names its version and only ever adds, so a late one undoes nothing.

const (
	// settleTime allows a second for a packet that is on its way when the connection ends.
	settleTime = 6 * time.Second
	// gateTime is the most that a node adds for its upstream's gate.
	gateTime = 10 * time.Second
)

var errUnsettled = errors.New("the edit was not sent")

// unsettledTells are those that one beacon's nodes got and did not answer. The zero value is empty.
type unsettledTells struct {
	mu     sync.Mutex
	byGUID map[qmail.GUID]unsettledTell
}

type unsettledTell struct {
	record    qmail.Record
	settlesAt time.Time // When an edit may be sent.
	returnAt  time.Time // When Send may return.
}

// noteUnanswered is called for each attempt at a Tell that was sent and then ended in err.
func (c *Client) noteUnanswered(record qmail.Record, err error) {
	broken, isBroken := errors.AsType[*brokenExchange](err)
	switch {
	case c.isCluster():
		c.unsettled.add(record, settleTime)
	case !isBroken:
		c.unsettled.add(record, 0)
	case broken.took < shortestCutOff: // Only a server that closes after each reply is so prompt.
	default:
		// One address may be a balancer's, which has cut off a frozen node. But the caller's timeout holds.
		c.unsettled.add(record, min(settleTime, c.options.TellTimeout-broken.took))
	}
}

// add notes that a Tell's connection has just ended without an answer. Send must not return for callersWait.
func (u *unsettledTells) add(record qmail.Record, callersWait time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(u.byGUID, func(_ qmail.GUID, t unsettledTell) bool { return t.settlesAt.Before(now) })
	if u.byGUID == nil {
		u.byGUID = map[qmail.GUID]unsettledTell{}
	}
	tell := u.byGUID[record.GUID()]
	tell.record = bytes.Clone(record)
	tell.settlesAt = now.Add(settleTime + gateTime)
	returnAt := now.Add(callersWait)
	if returnAt.After(tell.returnAt) {
		tell.returnAt = returnAt
	}
	u.byGUID[record.GUID()] = tell
}

// get returns the zero value, which settled long ago, if there is no such Tell.
func (u *unsettledTells) get(guid qmail.GUID) unsettledTell {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byGUID[guid]
}

// awaitOtherForms returns once no other bytes under the record's GUID can still land. It fails at once if
// ctx ends before that, which leaves the time for another beacon.
func (u *unsettledTells) awaitOtherForms(ctx context.Context, record qmail.Record) error {
	earlier := u.get(record.GUID())
	if bytes.Equal(earlier.record, record) {
		return nil
	}
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline && deadline.Before(earlier.settlesAt) && ctx.Err() == nil {
		return fmt.Errorf("an earlier form of this Tell got no answer, and could undo this one for %v more: %w",
			time.Until(earlier.settlesAt).Round(time.Second), errUnsettled)
	}
	return sleepUntil(ctx, earlier.settlesAt)
}

// awaitReturn keeps the caller of Send from going on while the record can still land.
func (u *unsettledTells) awaitReturn(ctx context.Context, record qmail.Record) error {
	if err := sleepUntil(ctx, u.get(record.GUID()).returnAt); err != nil {
		return fmt.Errorf("a node got the Tell and did not answer, so send no edit of it for %v: %w", settleTime+gateTime, err)
	}
	return nil
}

func sleepUntil(ctx context.Context, t time.Time) error {
	left := time.Until(t)
	if left <= 0 {
		return nil
	}
	return sleep(ctx, left)
}

// discardUnsent makes Close drop what the far end has not received yet.
func discardUnsent(conn net.Conn) {
	if tcp, ok := conn.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcp.SetLinger(0) // It fails only if the connection has ended.
	}
}
