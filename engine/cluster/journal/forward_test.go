package journal_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

type forwardResult struct {
	reply string
	err   error
}

// forward sends the request "ask" in the background.
func (n *node) forward(wait time.Duration) <-chan forwardResult {
	ctx := timeout(n.t, wait)
	result := make(chan forwardResult, 1)
	go func() {
		reply, err := n.Forward(ctx, []byte("ask"))
		result <- forwardResult{string(reply), err}
	}()
	return result
}

// rawRequest is a request as every version sends it.
func rawRequest(seen journal.Seq, wait time.Duration, body string) []byte {
	b := binary.BigEndian.AppendUint64([]byte{1}, uint64(seen))
	b = binary.BigEndian.AppendUint32(b, uint32(wait.Milliseconds()))
	return append(b, body...)
}

// deliver hands a request to the node. Its reply comes in hexadecimal.
func (n *node) deliver(request []byte) <-chan string {
	replies := make(chan string, 1)
	n.link.inbox.Request(request, func(reply []byte) { replies <- hex.EncodeToString(reply) })
	return replies
}

func (n *node) wantRefuses(request []byte) {
	n.t.Helper()
	replies := n.deliver(request)
	equal(n.t, "requests taken", len(n.replica.requests), 0)
	equal(n.t, "the reply", <-replies, "000000000000000000")
}

func TestRequestsAndRepliesHaveTheBytesThatEveryVersionReads(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		want := rawRequest(c.last(), 2*time.Second, "ask")
		standby.forward(2 * time.Second)
		(<-active.replica.requests).reply(nil)
		equal(t, "the request", hex.EncodeToString(*standby.link.lastRequest.Load()), hex.EncodeToString(want))

		replies := active.deliver(want)
		(<-active.replica.requests).reply([]byte("ok"))
		equal(t, "the reply", <-replies, fmt.Sprintf("01%016x6f6b", uint64(c.last())))
	})
}

func TestMalformedRequestIsRefusedAndSoIsAnyOnAStandby(t *testing.T) {
	withTwoNodes(t, func(_ *testing.T, c *cluster, active, standby *node) {
		whole := rawRequest(c.last(), time.Minute, "")
		for length := range whole {
			active.wantRefuses(whole[:length])
		}
		active.wantRefuses(append([]byte{99}, whole[1:]...))
		standby.wantRefuses(rawRequest(c.last(), time.Minute, "ask"))
	})
}

func TestForwardReturnsTheReplyOnlyOnceTheStandbyHasTheOutcome(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		result := standby.forward(journal.WriteTimeout)
		r := <-active.replica.requests
		equal(t, "the request", string(r.body), "ask")
		standby.link.Deaf.Store(true) // It misses the entry, and has to read it.
		active.commit("one")
		standby.link.Deaf.Store(false)
		r.reply([]byte("done"))

		equal(t, "the result", <-result, forwardResult{reply: "done"})
		equal(t, "the standby's log", standby.replica.text(), "one")
	})
}

func TestForwardSaysWhenThisNodeIsActiveOrNoneIs(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		wantErr(t, (<-active.forward(time.Second)).err, journal.ErrActive)
		standby.replica.setFitness(journal.Broken)
		active.Stop()
		wantErr(t, (<-standby.forward(time.Second)).err, journal.ErrNoActive)
	})
}

func TestForwardWaitsForTheNextActiveNode(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		successor := c.join()
		standby.replica.setFitness(journal.Broken)
		active.Stop()
		result := standby.forward(journal.WriteTimeout)
		(<-successor.replica.requests).reply([]byte("done"))
		equal(t, "the result", <-result, forwardResult{reply: "done"})
	})
}

func TestRequestThatMayHaveArrivedIsGivenUpAtAHandOverAndNotSentAgain(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		successor := c.join()
		standby.replica.setFitness(journal.Broken)
		result := standby.forward(time.Hour)
		<-active.replica.requests
		active.Stop()

		time.Sleep(time.Second)
		equal(t, "requests sent again", len(successor.replica.requests), 0)
		equal(t, "results", len(result), 1)
		wantErrText(t, (<-result).err, "did not answer")
	})
}

func TestTicketExpiresBeforeItsSenderGivesUp(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		standby.link.Delay.Store(int64(time.Second))
		result := standby.forward(journal.WriteTimeout)
		ticket := (<-active.replica.requests).ticket
		equal(t, "valid on arrival", ticket.Valid(), true)

		wantErrText(t, (<-result).err, "did not answer")
		c.wantActive(active)
		equal(t, "valid once the sender has given up", ticket.Valid(), false)
	})
}

func TestTicketExpiresWithItsTerm(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		standby.replica.setFitness(journal.Broken)
		standby.forward(time.Hour)
		ticket := (<-active.replica.requests).ticket
		for _, fitness := range []journal.Fitness{journal.Broken, journal.Fit} {
			active.replica.setFitness(fitness)
			time.Sleep(time.Second)
			equal(t, "valid", ticket.Valid(), false)
		}
		c.wantActive(active)
	})
}

func TestRequestThatArrivesAfterItsSenderGaveUpGetsNoTicket(t *testing.T) {
	withTwoNodes(t, func(_ *testing.T, c *cluster, active, _ *node) {
		late := rawRequest(c.last(), journal.WriteTimeout, "ask")
		time.Sleep(journal.WriteTimeout)
		active.wantRefuses(late)
		time.Sleep(2 * time.Minute) // The node forgets when it appended that entry.
		active.wantRefuses(late)
	})
}

func TestAwaitEndWaitsForAnOffset(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		go func() {
			time.Sleep(time.Second)
			_ = active.tryCommit("one") // A failure shows below.
		}()
		equal(t, "it came to hold offset 2", standby.AwaitEnd(timeout(t, time.Minute), 2), true)
		equal(t, "it came to hold offset 3", standby.AwaitEnd(timeout(t, time.Minute), 3), false)
	})
}
