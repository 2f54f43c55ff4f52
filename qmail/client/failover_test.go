package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// fault is what is wrong with a node.
type fault string

const (
	sound      fault = ""
	killed     fault = "killed"
	blackHoled fault = "black-holed"
	frozen     fault = "frozen"
	outOfTouch fault = "out of touch"
	otherRAIDA fault = "another RAIDA"
	garbling   fault = "garbling"
)

var faults = []fault{killed, blackHoled, frozen, outOfTouch, otherRAIDA, garbling}

// fakeCluster is one fakeBeacon behind three addresses, each of which can fail by itself.
type fakeCluster struct {
	*fakeBeacon
	t         *testing.T
	addresses []string // In the order in which the mailbox tries them.

	state     sync.Mutex // Guards what follows.
	faults    map[string]fault
	conns     map[string][]net.Conn
	sent      map[string][]wire.Command
	failovers []error
}

func newCluster(t *testing.T, held ...qmail.Record) *fakeCluster {
	return &fakeCluster{
		fakeBeacon: newBeacon(11, held...), t: t, addresses: rankAddresses(me, []string{"a:1", "b:1", "c:1"}),
		faults: map[string]fault{}, conns: map[string][]net.Conn{}, sent: map[string][]wire.Command{},
	}
}

func (f *fakeCluster) connect(addresses ...string) *Client {
	onFailover := func(reason error) {
		f.state.Lock()
		defer f.state.Unlock()
		f.failovers = append(f.failovers, reason)
	}
	c := must(NewCluster(myKey(), 11, addresses, Options{Dial: f.dialNode, OnFailover: onFailover}))
	f.t.Cleanup(func() { _ = c.Close() })
	return c
}

// set gives a node a fault. A silent one leaves its connections open.
func (f *fakeCluster) set(node int, to fault) {
	f.state.Lock()
	defer f.state.Unlock()
	address := f.addresses[node]
	f.faults[address] = to
	if to != frozen && to != blackHoled {
		for _, conn := range f.conns[address] {
			_ = conn.Close()
		}
	}
}

func (f *fakeCluster) faultOf(address string) fault {
	f.state.Lock()
	defer f.state.Unlock()
	return f.faults[address]
}

func (f *fakeCluster) got(node int) []wire.Command {
	f.state.Lock()
	defer f.state.Unlock()
	return slices.Clone(f.sent[f.addresses[node]])
}

func (f *fakeCluster) dialNode(ctx context.Context, network, address string) (net.Conn, error) {
	if !slices.Contains(f.addresses, address) {
		f.t.Errorf("the client dialled %s, which nobody named", address)
	}
	behind := f.fakeBeacon
	switch f.faultOf(address) {
	case killed:
		return nil, errors.New("connection refused")
	case blackHoled:
		<-ctx.Done()
		return nil, ctx.Err()
	case outOfTouch:
		behind = newBeacon(11)
		behind.refuse = map[wire.Command]wire.Status{wire.CommandBeaconStatus: wire.StatusInternal, wire.CommandWait: wire.StatusInternal, wire.CommandTell: wire.StatusInternal}
	case otherRAIDA:
		behind = newBeacon(12)
	case garbling:
		behind = newBeacon(11)
		behind.garble = func(_ wire.Command, reply []byte) []byte { return slices.Repeat([]byte{0xFF}, len(reply)) }
	}
	conn, err := behind.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	outer, inner := net.Pipe()
	go f.pass(address, conn, inner, false)
	go f.pass(address, inner, conn, true)
	f.state.Lock()
	defer f.state.Unlock()
	f.conns[address] = append(f.conns[address], inner)
	return outer, nil
}

// pass copies one direction of a connection, and drops what comes while the node is silent.
func (f *fakeCluster) pass(address string, from, to net.Conn, requests bool) {
	defer to.Close()
	buffer := make([]byte, 1<<15)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		f.state.Lock()
		if requests {
			f.sent[address] = append(f.sent[address], wire.CommandOf(buffer))
		}
		silent := f.faults[address] == frozen || f.faults[address] == blackHoled
		f.state.Unlock()
		if !silent {
			_, _ = to.Write(buffer[:n])
		}
	}
}

func forEachFault(t *testing.T, test func(*testing.T, fault)) {
	for _, fault := range faults {
		t.Run(string(fault), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, fault) }) })
	}
}

func wantNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantTook compares fake time.
func wantTook(t *testing.T, start time.Time, least, most time.Duration) {
	t.Helper()
	if took := time.Since(start); took < least || took > most {
		t.Fatalf("it took %v, want %v to %v", took, least, most)
	}
}

func TestEveryCommandPassesTwoFailedNodesWithinASecond(t *testing.T) {
	forEachFault(t, func(t *testing.T, fault fault) {
		ctx, record := t.Context(), records(1, 1)[0]
		f := newCluster(t, record)
		f.set(0, fault)
		f.set(1, fault)
		for _, command := range []func(*Client) error{
			func(c *Client) error { return c.Echo(ctx) },
			func(c *Client) error { return c.Tell(ctx, record, me) },
			func(c *Client) error { _, err := c.Status(ctx, 0); return err },
			func(c *Client) error { _, err := c.Wait(ctx, 0, wire.Wait{}); return err },
			func(c *Client) error { _, err := c.Peek(ctx, 0); return err },
			func(c *Client) error { _, err := c.Ping(ctx, 0); return err },
			func(c *Client) error { _, err := c.Ack(ctx, 0, qmail.Ack{GUID: record.GUID(), Version: 1}); return err },
		} {
			f.failovers = nil
			c, start := f.connect(f.addresses...), time.Now()
			wantNoError(t, command(c))
			wantTook(t, start, 0, time.Second)
			if c.Server().Address != f.addresses[2] || len(f.failovers) != 2 || !strings.Contains(f.failovers[0].Error(), f.addresses[0]) {
				t.Fatalf("the client is at %s, after %v", c.Server(), f.failovers)
			}
		}
		if got := f.got(0); slices.ContainsFunc(got, func(c wire.Command) bool { return c != wire.CommandBeaconStatus }) {
			t.Errorf("the failed node got %v", got)
		}
	})
}

func TestListenerOutlastsAFaultOfEachNodeWithOneCursor(t *testing.T) {
	forEachFault(t, func(t *testing.T, fault fault) {
		f, r, all := newCluster(t), newRig(t), records(1, 6)
		r.Beacons = []*Client{f.connect(f.addresses...)}
		r.listen()
		for i, record := range all {
			pass(7 * time.Second)
			f.set(i%3, fault)
			f.publish(record)
			pass(6 * time.Second)
			r.wantDelivered(all[:i+1])
			f.set(i%3, sound)
		}
		wantRecords(t, "acked", f.acked(), all)
		for _, kind := range []EventKind{EventUnreachable, EventFailed, EventCutOff, EventCursorExpired} {
			r.wantEvents(kind, 0)
		}
	})
}

func TestParkedWaitOutlastsARollingRestartAndKeepsItsHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newCluster(t), time.Now()
		go func() {
			for node := range 3 {
				time.Sleep(10 * time.Second)
				f.set(node, killed)
				time.Sleep(2 * time.Second)
				f.set(node, sound)
			}
		}()
		_, err := f.connect(f.addresses...).Wait(t.Context(), 0, wire.Wait{MaxHold: time.Minute})
		wantNoError(t, err)
		wantTook(t, start, time.Minute, time.Minute+time.Second)
	})
}

func TestClientStaysWithANodeThatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		c := f.connect(f.addresses...)
		f.set(0, killed)
		wantNoError(t, c.Echo(t.Context()))
		f.set(0, sound)
		f.with(func() { f.gateTime = 12 * time.Second }) // A slow Tell is no failure.
		for _, record := range records(1, 3) {
			pass(time.Minute)
			wantNoError(t, c.Tell(t.Context(), record, me))
		}
		f.with(func() { f.refuse = map[wire.Command]wire.Status{wire.CommandWait: wire.StatusLimited} })
		if _, err := c.Wait(t.Context(), 0, wire.Wait{}); !hasStatus(err, wire.StatusLimited) {
			t.Errorf("got %v, want status 160", err)
		}
		if others := slices.Concat(f.got(0), f.got(2)); len(others) > 0 || f.count(wire.CommandTell) != 3 {
			t.Errorf("the other nodes got %v, and the beacon %d Tells", others, f.count(wire.CommandTell))
		}
	})
}

func TestLinkThatIsSlowToAllNodesStillWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		slowDial := func(ctx context.Context, network, address string) (net.Conn, error) {
			if err := sleep(ctx, 8*time.Second); err != nil {
				return nil, err
			}
			return f.dialNode(ctx, network, address)
		}
		c := must(NewCluster(myKey(), 11, f.addresses, Options{Dial: slowDial}))
		defer c.Close()
		_, err := c.Wait(t.Context(), 0, wire.Wait{MaxHold: time.Minute})
		wantNoError(t, err)
		if f.count(wire.CommandWait) != 1 {
			t.Errorf("the wait was sent %d times", f.count(wire.CommandWait))
		}
	})
}

func TestListenerShortensHoldsThatAreDroppedOnTheWayToEveryNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, r := newCluster(t), newRig(t)
		f.link = func(conn net.Conn) net.Conn { return &forgetfulConn{Conn: conn, last: time.Now()} }
		r.Beacons = []*Client{f.connect(f.addresses...)}
		r.listen()
		pass(5 * time.Minute)
		r.wantEvents(EventCutOff, 1)
	})
}

// forgetfulConn drops a reply that follows a long silence, as a NAT does.
type forgetfulConn struct {
	net.Conn
	last time.Time
}

func (c *forgetfulConn) Write(b []byte) (int, error) {
	if time.Since(c.last) > 90*time.Second {
		return len(b), nil
	}
	c.last = time.Now()
	return c.Conn.Write(b)
}

func TestOutageNamesEachNodeAndOneWrongAddressDoesNotMakeItFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		f.set(0, otherRAIDA)
		f.set(1, frozen)
		f.set(2, blackHoled)
		start := time.Now()
		receipt, err := Send(t.Context(), []*Client{f.connect(f.addresses...)}, records(1, 1)[0], me)
		wantTook(t, start, defaultTimeout, defaultTimeout+time.Second)
		if !errors.Is(err, ErrUnreachable) || !receipt.Fates[0].Retryable() {
			t.Fatalf("got %v, want an error that is worth a retry", err)
		}
		for _, address := range f.addresses {
			if !strings.Contains(err.Error(), address) {
				t.Errorf("%v lacks %s", err, address)
			}
		}
	})
}

func TestMailboxesSpreadOverTheNodesInWhateverOrderTheyAreNamed(t *testing.T) {
	firsts, seconds := map[string]int{}, map[string]int{}
	for serial := range 3000 {
		mailbox := qmail.Mailbox{Serial: qmail.Serial(serial)}
		ranked := rankAddresses(mailbox, []string{"a:1", "b:1", "c:1"})
		if again := rankAddresses(mailbox, []string{"c:1", "a:1", "b:1", "c:1"}); !slices.Equal(again, ranked) {
			t.Fatalf("%v became %v", ranked, again)
		}
		firsts[ranked[0]]++
		if ranked[0] == "a:1" {
			seconds[ranked[1]]++
		}
	}
	if min(firsts["a:1"], firsts["b:1"], firsts["c:1"]) < 900 || min(seconds["b:1"], seconds["c:1"]) < 400 {
		t.Errorf("the nodes get %v, and of a's mailboxes %v", firsts, seconds)
	}
}

func TestInboxKeepsItsCursorWhenTheAddressesChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, r, all := newCluster(t), newRig(t), records(1, 3)
		r.Device = nil // So that only the cursor keeps Tells from being listed again.
		for i, addresses := range [][]string{{"b:1"}, {"a:1", "b:1", "c:1"}, {"c:1", "a:1"}} {
			f.publish(all[i])
			r.Beacons = []*Client{f.connect(addresses...)}
			r.catchUp()
			if i > 0 && f.waits[len(f.waits)-1].Cursor != f.tells[i-1].cursor {
				t.Errorf("with %v the listener did not go on from its cursor", addresses)
			}
		}
		r.wantDelivered(all)
	})
}

func TestNewBeaconsGroupsServersByRAIDA(t *testing.T) {
	beacons := must(NewBeacons(myKey(), []Server{{14, "x:1"}, {11, "a:1"}, {14, "y:1"}, {14, "x:1"}}, Options{}))
	var got []string
	for _, c := range beacons {
		got = append(got, fmt.Sprint(c.Server().RAIDA, len(c.nodes)))
	}
	if !slices.Equal(got, []string{"14 2", "11 1"}) {
		t.Errorf("ids and numbers of nodes: %v", got)
	}
	if _, err := NewCluster(myKey(), 11, nil, Options{}); err == nil {
		t.Error("a cluster without addresses was accepted")
	}
}
