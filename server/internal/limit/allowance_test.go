package limit

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

var (
	dailyUsage = Usage{Deliveries: 100, LogBytes: 100_000}
	usualTell  = Usage{Deliveries: 1, LogBytes: 400}
	flooder    = qmail.Mailbox{Denomination: 1, Serial: 1}
)

// spend returns how many Tells pass before one is refused.
func spend(a *Allowance, sender qmail.Mailbox, each Usage, now time.Duration) (passed int) {
	for ; passed < 1000; passed++ {
		if _, ok := a.Reserve(sender, each, now); !ok {
			break
		}
	}
	return passed
}

func TestAllowanceEndsAtEitherLimitAndReturnsAfterADay(t *testing.T) {
	for each, want := range map[Usage]int{usualTell: 100, {30, 600}: 3, {1, 5000}: 20, {255, 2000}: 1} {
		a := NewAllowance(dailyUsage)
		for _, step := range []struct {
			now  time.Duration
			want int
		}{{time.Hour, want}, {time.Hour + day - 1, 0}, {time.Hour + day, want}} {
			if got := spend(a, flooder, each, step.now); got != step.want {
				t.Errorf("at %v, %d Tells of %+v passed, want %d", step.now, got, each, step.want)
			}
		}
	}
}

func TestOnlyWhatWasStoredCountsAndOnlyForItsOwnDay(t *testing.T) {
	a := NewAllowance(dailyUsage)
	partly, _ := a.Reserve(flooder, Usage{50, 800}, 0)
	late, _ := a.Reserve(flooder, Usage{40, 700}, 0)
	a.Settle(partly, Usage{10, 500})
	if got := spend(a, flooder, usualTell, 0); got != 50 {
		t.Errorf("%d Tells passed after 10 deliveries and with 40 on their way", got)
	}
	spend(a, flooder, usualTell, day)
	a.Settle(late, Usage{})
	if got := spend(a, flooder, usualTell, day); got != 0 {
		t.Errorf("yesterday's reservation paid for %d Tells", got)
	}
}

func TestConcurrentTellsDoNotOvershootTheAllowance(t *testing.T) {
	a := NewAllowance(dailyUsage)
	var passed atomic.Int64
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() { passed.Add(int64(spend(a, flooder, usualTell, 0))) })
	}
	senders.Wait()
	if passed.Load() != dailyUsage.Deliveries {
		t.Errorf("%d Tells passed", passed.Load())
	}
}

func TestCrowdRefusesNobodyHidesNoHeavySenderAndTakesNoMemory(t *testing.T) {
	const crowd = 8 * allowanceSets * sendersPerSet
	a := NewAllowance(dailyUsage)
	bulkyFlooder := qmail.Mailbox{Denomination: 1, Serial: 2}
	largeTell, nearlyAll := Usage{1, 50_000}, Usage{98, 1000}
	spend(a, flooder, usualTell, 0)
	spend(a, bulkyFlooder, Usage{1, dailyUsage.LogBytes}, 0)

	var serial qmail.Serial
	allocations := testing.AllocsPerRun(crowd, func() {
		serial++
		sender := qmail.Mailbox{Serial: serial}
		_, first := a.Reserve(sender, usualTell, 0)
		_, second := a.Reserve(sender, nearlyAll, 0)
		if !first || !second {
			t.Fatalf("%v was refused within its allowance", sender)
		}
	})
	if allocations != 0 {
		t.Errorf("each sender costs %v allocations", allocations)
	}
	if spend(a, flooder, usualTell, 0)+spend(a, bulkyFlooder, largeTell, 0) != 0 {
		t.Error("a sender who had used its allowance was forgotten")
	}
	if got := spend(a, qmail.Mailbox{Denomination: 2}, usualTell, 0); got != 100 {
		t.Errorf("a newcomer to the full table could send %d Tells", got)
	}
}
