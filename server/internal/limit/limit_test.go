package limit

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
)

func allowed(r *Rate, m qmail.Mailbox, now time.Duration) (n int) {
	for n < 10_000 && r.Allow(m, now) {
		n++
	}
	return n
}

func TestRateAllowsABurstOfTenSecondsThenItsRate(t *testing.T) {
	r, m := NewRate(200), qmail.Mailbox{Serial: 1}
	for _, c := range []struct {
		now  time.Duration
		want int
	}{{0, 2000}, {0, 0}, {time.Second, 200}, {time.Hour, 2000}} {
		r.Sweep(c.now)
		if got := allowed(r, m, c.now); got != c.want {
			t.Errorf("at %v: %d requests allowed, want %d", c.now, got, c.want)
		}
	}
}

func TestMailboxesShareNoAllowanceAndIdleOnesAreForgotten(t *testing.T) {
	r := NewRate(1)
	for i := range 300 {
		m := qmail.Mailbox{Denomination: qmail.Denomination(i%3 - 1), Serial: qmail.Serial(i / 3)}
		if got := allowed(r, m, 0); got != 10 {
			t.Fatalf("%s was allowed %d requests, want 10", m, got)
		}
	}
	r.Sweep(burstWindow)
	for i := range r.shards {
		if n := len(r.shards[i].paidUntil); n != 0 {
			t.Errorf("%d idle mailboxes are remembered", n)
		}
	}
}

func TestPeersAreCappedApartAndForgotten(t *testing.T) {
	peers := Peers{Max: 1}
	a, b := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
	first, other := peers.Join(a), peers.Join(b)
	if first == nil || other == nil || peers.Join(a) != nil {
		t.Fatal("each address must get exactly one connection")
	}
	peers.Leave(first)
	peers.Leave(other)
	if len(peers.peers) != 0 {
		t.Errorf("%d addresses without connections are remembered", len(peers.peers))
	}
}

func TestRepeatedWarningIsCountedNotWritten(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := Log{Logger: slog.New(slog.NewTextHandler(&out, nil))}
		for range 100 {
			log.Warn("trouble")
		}
		time.Sleep(repeatAfter)
		log.Warn("trouble")
		if got := out.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "suppressed=99") {
			t.Errorf("the log is:\n%s", got)
		}
	})
}
