//go:build linux

package server

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func TestMailboxOverItsShareQueuesInOrderWhileOthersAreServed(t *testing.T) {
	b := run(t, Options{RateLimit: 200})
	sent := b.send(bob, 1)
	release := make(chan struct{})
	b.timeShare.Queue(bob, func() { <-release }) // As if an expensive request of its own were running.
	requests := []request{peek(bob), tell(newRecord(bob), carol), wait(bob, wire.Wait{MaxHold: time.Minute})}
	c := b.dial().write(requests[0].packet, requests[1].packet, requests[2].packet)
	b.atRest(1)
	b.wantMail(carol)

	close(release)
	for i, r := range requests {
		reply, err := c.reply(r)
		must(t, err)
		equal(t, "the status", reply.Status, wire.StatusOK)
		if i == 0 {
			sameRecords(t, parseList(t, reply.Payload), sent...)
		}
	}
}

func TestTimeThatACommitSpentOnAWriteIsChargedToItsMailbox(t *testing.T) {
	b := run(t, Options{RateLimit: 200})
	for range 1000 {
		b.chargeDecision(&engine.Write{Publication: engine.Publication{Record: newRecord(alice)}, Took: 10 * time.Millisecond})
		b.chargeDecision(&engine.Write{Acknowledgement: engine.Acknowledgement{Mailbox: bob}, Took: 10 * time.Millisecond})
	}
	for m, want := range map[qmail.Mailbox]bool{alice: false, bob: false, carol: true} {
		span, atOnce := b.timeShare.TryBegin(m)
		if atOnce {
			b.timeShare.End(span, 0)
		}
		equal(t, m.String()+" is served at once", atOnce, want)
	}
}
