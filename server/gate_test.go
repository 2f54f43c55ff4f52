//go:build linux

package server

import (
	"bytes"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/upstream"
)

func TestGateIsAskedOncePerRecipientWithTheSendersFeesAndFreshSecrets(t *testing.T) {
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{carol: answers(236)})
	b := run(t, Options{Upstream: gate.address})
	record := newRecord(alice)
	r := tell(record, bob, carol, unissued, bob)
	const routingFee, addressFee = 48 + 31, 96 + 8 // In the plain body; a flipped bit survives CTR.
	r.packet[32+routingFee] ^= 0xaa
	r.packet[32+addressFee] ^= 1
	r.packet[32+addressFee+32] ^= 2
	b.expect(wire.StatusOK, r)

	questions := gate.take()
	equal(t, "questions", len(questions), 2)
	for i, q := range questions {
		equal(t, "the Tell's fee locker", q.plain[routingFee], 0xaa)
		equal(t, "the address's fee locker", q.plain[addressFee], byte(1+i))
		if !bytes.Contains(q.plain, record) {
			t.Errorf("the question is %x, which lacks the record %x", q.plain, []byte(record))
		}
		differ(t, "the nonces of the client and a question", r.packet[24:32], q.header[24:])
	}
	differ(t, "the nonces of the questions", questions[0].header[24:], questions[1].header[24:])
	differ(t, "the challenges of the questions", questions[0].plain[:16], questions[1].plain[:16])
	b.wantMail(bob, record)
	b.wantMail(carol)
	b.wantNonDeliveries("35.40@bit not_issued", "3@bit gate_refused")
	equal(t, "the gate's status in the non-delivery", b.NonDeliveries()[1].GateStatus, 236)
}

func TestRefusedTellGetsTheGatesMostSpecificStatus(t *testing.T) {
	order := []wire.Status{167, 254, 236, 237, 168, 169, 99, 18}
	behaviours := map[qmail.Mailbox]behaviour{}
	var to []qmail.Mailbox
	for i, status := range order {
		to = append(to, box(qmail.Serial(10+i)))
		behaviours[to[i]] = answers(status)
	}
	b := run(t, Options{Upstream: newStandInGate(t, behaviours).address})
	for i, want := range order {
		b.expect(want, tell(newRecord(alice), append([]qmail.Mailbox{to[len(to)-1]}, to[i:]...)...))
		b.expect(want, tell(newRecord(alice), append(to[min(i+1, len(to)-1):], to[i])...))
	}
	equal(t, "deliveries", b.engine.Stats().Delivered, 0)
}

func TestSenderRetriesIfOneRecipientIsRefusedForGoodAndAnotherForNow(t *testing.T) {
	blacklisting, blocked, full, feeUnknown, late := box(10), box(11), box(12), box(13), box(14)
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{
		blacklisting: answers(236), feeUnknown: answers(167), late: inTurn(answers(167), accepts),
	})
	b := run(t, Options{Upstream: gate.address, Engine: EngineOptions{MaxTellsPerMailbox: 1}})
	b.send(full, 1)
	_, err := b.engine.Block(engine.Block{Sender: alice, To: &blocked})
	must(t, err)
	for _, forGood := range []qmail.Mailbox{blacklisting, blocked, unissued} {
		for forNow, want := range map[qmail.Mailbox]wire.Status{feeUnknown: 167, full: 160} {
			b.expect(want, tell(newRecord(alice), forGood, forNow))
			b.expect(want, tell(newRecord(alice), forNow, forGood))
		}
	}
	b.expect(wire.StatusLimited, tell(newRecord(alice), blocked, feeUnknown, blacklisting, full))

	record := newRecord(alice)
	b.expect(167, tell(record, blacklisting, late))
	b.expect(wire.StatusOK, tell(record, blacklisting, late))
	b.wantMail(late, record)
}

func TestFullMailboxOutranksTheGatesRefusalOfAnother(t *testing.T) {
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{carol: answers(236)})
	b := run(t, Options{Upstream: gate.address, Engine: EngineOptions{MaxTellsPerMailbox: 1}})
	b.send(bob, 1)
	b.expect(wire.StatusLimited, tell(newRecord(alice), bob, carol)) // After 236, nobody would try again for bob.
}

func TestGateNeverFailsOpen(t *testing.T) {
	for name, behave := range map[string]behaviour{
		"stalls":             stalls,
		"resets":             resets,
		"closes":             func(*net.TCPConn, []byte) {},
		"stops half-way":     func(conn *net.TCPConn, reply []byte) { _, _ = conn.Write(reply[:20]) },
		"forges":             altered(func(reply []byte) { reply[31] ^= 1 }),
		"does not sign":      altered(func(reply []byte) { clear(reply[16:]) }),
		"forges a refusal":   altered(func(reply []byte) { reply[2], reply[31] = 237, reply[31]^1 }),
		"cannot decrypt":     altered(func(reply []byte) { reply[2] = 37; clear(reply[16:]) }),
		"answers another":    altered(func(reply []byte) { reply[7]++ }),
		"fails for a moment": answers(wire.StatusInternal),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: behave})
			b := run(t, Options{Upstream: gate.address}, func(s *Server) { s.gate.upstream.QuestionTimeout = time.Second })
			record := newRecord(alice)
			b.expect(wire.StatusUpstreamDown, tell(record, bob, carol))
			b.wantMail(bob)
			b.wantMail(carol, record)
		})
	}
}

func TestSlowGateMayAnswerTheQuestionItHasAndEachRetryGetsFurther(t *testing.T) {
	asked, release := make(chan struct{}), make(chan struct{})
	slow := func(conn *net.TCPConn, reply []byte) {
		asked <- struct{}{}
		<-release
		accepts(conn, reply)
	}
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: slow, carol: slow})
	b := run(t, Options{Upstream: gate.address}, func(s *Server) {
		s.gate.upstream.TellTimeout, s.gate.upstream.QuestionTimeout = time.Second, testTimeout
	})
	record := newRecord(alice)
	attempt := func(want wire.Status) {
		r := tell(record, bob, carol)
		c := b.dial().write(r.packet)
		<-asked
		later, cancel := b.gate.upstream.Deadline()
		defer cancel()
		<-later.Done()
		release <- struct{}{}
		c.expect(want, r)
	}
	attempt(wire.StatusUpstreamDown)
	gate.wantAsked(t, bob)
	b.wantMail(bob, record)
	b.wantMail(carol)

	attempt(wire.StatusOK)
	gate.wantAsked(t, carol)
	b.wantMail(carol, record)
}

func TestGateEndsBeforeAClientGivesUp(t *testing.T) {
	g := upstream.NewGate(nil, 1)
	longest := g.TellTimeout + g.QuestionTimeout
	if longest > 14*time.Second {
		t.Errorf("a Tell may be at the gate for %v, which leaves less than a second of the C client's 15", longest)
	}
}

func TestRecipientsAreAskedAboutOneAfterAnotherAndHoldersLast(t *testing.T) {
	var open atomic.Int32
	alone := func(conn *net.TCPConn, reply []byte) {
		if open.Add(1) > 1 {
			t.Error("one Tell has two questions open")
		}
		time.Sleep(2 * time.Millisecond)
		open.Add(-1)
		accepts(conn, reply)
	}
	behaviours := map[qmail.Mailbox]behaviour{}
	var to []qmail.Mailbox
	for serial := range qmail.Serial(50) {
		to, behaviours[box(10+serial)] = append(to, box(10+serial)), alone
	}
	gate := newStandInGate(t, behaviours)
	b := run(t, Options{Upstream: gate.address}, func(s *Server) { s.gate.upstream.AcceptTime, s.gate.upstream.TellTimeout = 0, testTimeout })
	record := newRecord(alice)
	b.expect(wire.StatusOK, tell(record, to[:20]...))
	gate.wantAsked(t, to[:20]...)
	b.expect(wire.StatusOK, tell(record, to...))
	gate.wantAsked(t, slices.Concat(to[20:], to[:20])...)
}

func TestBurstOfTellsAndRelaysLeavesTheNodeAnswering(t *testing.T) {
	gate := newStandInGate(t, nil)
	b := run(t, Options{Upstream: gate.address}, func(s *Server) {
		s.gate.upstream.AcceptTime, s.relay.AcceptTime = testTimeout, testTimeout // A loaded machine accepts late.
	})
	var requests []request
	var clients []client
	for range 16 {
		requests = append(requests, tell(newRecord(alice), bob, carol), echo())
		clients = append(clients, b.dial(), b.dial())
	}
	for i, r := range requests {
		clients[i].write(r.packet)
	}
	for i, r := range requests {
		clients[i].expect(wire.StatusOK, r)
	}
	b.send(dave, 1)
}

func TestFaultOfTheNodeThatPassesMakesTheSenderRetry(t *testing.T) {
	for _, status := range []wire.Status{167, 254} {
		gate := newStandInGate(t, map[qmail.Mailbox]behaviour{carol: inTurn(answers(status), answers(status), accepts), dave: answers(99)})
		b := run(t, Options{Upstream: gate.address})
		record := newRecord(alice)
		b.expect(status, tell(record, dave, carol))
		b.expect(wire.StatusUpstreamDown, tell(record, bob, carol))
		b.wantMail(bob, record)
		b.expect(wire.StatusOK, tell(record, bob, carol))
		b.wantMail(carol, record)
	}
}

func TestRepeatIsListedAgainOnlyIfTheGateAcceptsIt(t *testing.T) {
	for name, c := range map[string]struct {
		gate   behaviour
		want   wire.Status
		listed int
	}{
		"accepted":        {accepts, 250, 1},
		"locker is empty": {answers(168), 250, 0},
		"locker is gone":  {answers(169), 250, 0},
		"blacklisted":     {answers(236), 236, 0},
		"class":           {answers(237), 237, 0},
		"fee unknown":     {answers(167), 167, 0},
		"no answer":       {resets, 253, 0},
	} {
		t.Run(name, func(t *testing.T) {
			gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: inTurn(accepts, c.gate)})
			b := run(t, Options{Upstream: gate.address})
			record := b.send(bob, 1)[0]
			cursor := b.page(bob, phone, wire.Wait{NoPark: true}).Next
			b.expect(c.want, tell(record, bob))
			equal(t, "Tells after the cursor", b.page(bob, phone, wire.Wait{Cursor: cursor, NoPark: true}).Total, c.listed)
			b.wantMail(bob, record)
		})
	}
}

func TestEditMustPayItsFee(t *testing.T) {
	b := run(t, Options{Upstream: newStandInGate(t, map[qmail.Mailbox]behaviour{bob: inTurn(accepts, answers(169))}).address})
	record := b.send(bob, 1)[0]
	b.expect(169, tell(qmail.SampleRecord(record.GUID(), alice, 2), bob))
	b.wantMail(bob, record)
}

func TestUnreachableGateDeliversNothingAndReadsGoOn(t *testing.T) {
	b := run(t, Options{Upstream: deadAddress(t)})
	b.expect(wire.StatusUpstreamDown, tell(newRecord(alice), bob))
	b.wantMail(bob)
	b.wantNonDeliveries("2@bit gate_down")
}

func TestResetJustAfterTheGatesReplyIsHarmless(t *testing.T) {
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: func(conn *net.TCPConn, reply []byte) {
		accepts(conn, reply)
		resets(conn, reply)
	}})
	b := run(t, Options{Upstream: gate.address})
	b.wantMail(bob, b.send(bob, 30)...)
}

func TestGateIsNotPaidForWhatCannotBeDelivered(t *testing.T) {
	gate := newStandInGate(t, nil)
	b := run(t, Options{Upstream: gate.address, Engine: EngineOptions{MaxTellsPerMailbox: 1}})
	record := b.send(bob, 1)[0]
	b.send(carol, 1)
	gate.wantAsked(t, bob, carol)

	b.expect(wire.StatusLimited, tell(record, bob, carol, dave))
	gate.wantAsked(t, dave, bob)
	b.expect(wire.StatusNotHere, tell(qmail.SampleRecord(record.GUID(), carol, 1), bob))
	malformed := tell(newRecord(alice), alice)
	malformed.packet[80] ^= 1
	b.expect(wire.StatusBadField, malformed)
	gate.wantAsked(t)

	b.expect(wire.StatusOK, tell(qmail.SampleRecord(record.GUID(), alice, 2), bob))
	gate.wantAsked(t, bob)
}

func TestGateIsNotPaidWhileTheDiskIsFull(t *testing.T) {
	gate := newStandInGate(t, nil)
	b := run(t, Options{Upstream: gate.address, Engine: EngineOptions{MinFreeDisk: math.MaxInt64 / 2}})
	b.expect(wire.StatusDiskRefused, tell(newRecord(alice), bob))
	gate.wantAsked(t)
}

// holding returns a behaviour that accepts once released.
func holding() (behave behaviour, asked, release chan struct{}) {
	asked, release = make(chan struct{}, 8), make(chan struct{})
	return func(conn *net.TCPConn, reply []byte) {
		asked <- struct{}{}
		<-release
		accepts(conn, reply)
	}, asked, release
}

func TestRetryDuringTheFirstAttemptWaitsForItAndStallsNobody(t *testing.T) {
	behave, asked, release := holding()
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: inTurn(behave, answers(wire.StatusFeeRequired))})
	b := run(t, Options{Upstream: gate.address})
	r := tell(newRecord(alice), bob)
	first := b.dial().write(r.packet)
	<-asked
	retry := b.dial().write(r.packet)
	eventually(t, "both are at the gate", func() bool { return b.gate.tells.Used() == 2 })
	b.wantMail(carol, b.send(carol, 1)...)
	close(release)
	first.expect(wire.StatusOK, r)
	retry.expect(wire.StatusOK, r)
	gate.wantAsked(t, bob, carol, bob)
}

func TestOneSenderCannotTakeEveryPlaceAtTheGate(t *testing.T) {
	behave, asked, release := holding()
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: inTurn(behave, accepts)})
	b := run(t, Options{Upstream: gate.address, RateLimit: usualRate}, func(s *Server) {
		s.gate.upstream.QuestionTimeout, s.gate.upstream.TellTimeout = testTimeout, testTimeout
	})
	letGo := sync.OnceFunc(func() { close(release) })
	defer letGo()
	r := tell(newRecord(alice), bob)
	var waiting []client
	for range maxGatedTellsPerSender {
		waiting = append(waiting, b.dial().write(r.packet))
	}
	<-asked
	eventually(t, "all are at the gate", func() bool { return b.gate.tells.Used() == len(waiting) })
	b.expect(wire.StatusLimited, tell(newRecord(alice), carol))
	b.expect(wire.StatusOK, tell(newRecord(dave), carol))
	b.wantNonDeliveries("3@bit rate_limited")

	letGo()
	for _, c := range waiting {
		c.expect(wire.StatusOK, r)
	}
	b.send(carol, 1)
}

func TestShutdownFinishesATellThatIsAtTheGate(t *testing.T) {
	behave, asked, release := holding()
	b := run(t, Options{Upstream: newStandInGate(t, map[qmail.Mailbox]behaviour{bob: behave}).address})
	r := tell(newRecord(alice), bob)
	c := b.dial().write(r.packet)
	<-asked
	closed := make(chan error)
	go func() { closed <- b.Close() }()
	eventually(t, "the server is stopping", b.stopping.Load)
	close(release)
	c.expect(wire.StatusOK, r)
	must(t, <-closed)
}
