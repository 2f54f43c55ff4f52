package tally

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

func box(serial int) qmail.Mailbox { return qmail.Mailbox{Serial: qmail.Serial(serial)} }

var flooder = qmail.Mailbox{Denomination: 1, Serial: 66}

func wantRanking(t *testing.T, got Ranking, total, margin uint64, ranks ...Rank) {
	t.Helper()
	if got.Total != total || got.Margin != margin || got.Ranks == nil || !slices.Equal(got.Ranks, ranks) {
		t.Fatalf("got %+v, want %+v", got, Ranking{Total: total, Ranks: ranks, Margin: margin})
	}
}

// wantWithinMargin checks every mailbox, listed or not.
func wantWithinMargin(t *testing.T, r Ranking, truth map[qmail.Mailbox]uint64) {
	t.Helper()
	counts := map[qmail.Mailbox]uint64{}
	for _, rank := range r.Ranks {
		counts[rank.Mailbox] = rank.Count
	}
	var total uint64
	for m, n := range truth {
		total += n
		if counts[m] > n || counts[m]+r.Margin < n {
			t.Fatalf("%v has a count of %d with a margin of %d, and was counted %d times", m, counts[m], r.Margin, n)
		}
	}
	if r.Total != total {
		t.Fatalf("the total is %d, want %d", r.Total, total)
	}
}

func TestFewMailboxesAreCountedExactly(t *testing.T) {
	tally := New()
	empty, _ := tally.Top(0, time.Minute, 10)
	wantRanking(t, empty, 0, 0)

	tally.Add(box(3), 2)
	tally.Add(box(1), 1)
	tally.Advance(time.Minute)
	tally.Add(box(2), 2)
	tally.Add(box(1), 4)
	tally.Add(box(4), 0)
	for _, window := range []time.Duration{time.Minute, MaxWindow} {
		all, _ := tally.Top(time.Minute, window, 10)
		wantRanking(t, all, 9, 0, Rank{box(1), 5}, Rank{box(2), 2}, Rank{box(3), 2})
	}
	first, _ := tally.Top(time.Minute, time.Minute, 1)
	wantRanking(t, first, 9, 0, Rank{box(1), 5})
	none, _ := tally.Top(time.Minute, time.Minute, -1)
	wantRanking(t, none, 9, 0)
}

func TestRankingCoversItsWindowAndSaysHowMuchMore(t *testing.T) {
	const tick = 10 * time.Second
	tally := New()
	var now time.Duration
	for now < 50*time.Hour+20*time.Minute+30*time.Second {
		tally.Add(flooder, 1)
		now += tick
		tally.Advance(now)
	}
	for window, want := range map[time.Duration]time.Duration{
		time.Second:      30 * time.Second,
		10 * time.Minute: 10*time.Minute + 30*time.Second,
		time.Hour:        time.Hour + 30*time.Second,
		2 * time.Hour:    2*time.Hour + 20*time.Minute + 30*time.Second,
		MaxWindow:        MaxWindow + 20*time.Minute + 30*time.Second,
	} {
		ranking, covered := tally.Top(now, window, 1)
		if covered != want {
			t.Errorf("a window of %v covers %v, want %v", window, covered, want)
		}
		wantRanking(t, ranking, uint64(want/tick), 0, Rank{flooder, uint64(want / tick)})
	}
	if len(tally.minutes) != 60 || len(tally.hours) != 24 {
		t.Errorf("%d minutes and %d hours are kept", len(tally.minutes), len(tally.hours))
	}
}

func TestFloodIsFirstAmongMillionsOfSenders(t *testing.T) {
	const flood, senders = 1901, 3_000_000
	for name, lasts := range map[string]time.Duration{"within a minute": 59 * time.Second, "over an hour": time.Hour, "over a day": MaxWindow} {
		t.Run(name, func(t *testing.T) {
			tally := New()
			const sendersPerStep = senders / flood
			for step := range flood {
				tally.Add(flooder, 1)
				for i := range sendersPerStep {
					tally.Add(box(step*sendersPerStep+i), 1)
				}
				tally.Advance(lasts / flood * time.Duration(step))
			}
			r, _ := tally.Top(lasts, lasts, 2)
			t.Logf("%+v", r)
			if first := r.Ranks[0]; first.Mailbox != flooder || first.Count > flood || first.Count+r.Margin < flood {
				t.Fatalf("the ranking is %+v", r)
			}
			if r.Ranks[1].Count+r.Margin >= r.Ranks[0].Count {
				t.Errorf("the margin leaves it in doubt who is first: %+v", r)
			}
		})
	}
}

func TestNoCountIsTooHighOrLowerThanTheMarginAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	skewed := rand.NewZipf(random, 1.05, 3000, 200_000)
	for _, c := range []struct {
		name             string
		periods, eachHas int
		period           time.Duration
	}{
		{"one sketch overflows", 1, 300_000, time.Second},
		{"closed minutes are shortened", 30, 5000, time.Minute},
		{"an open hour has minutes that overflowed", 2, 150_000, time.Minute},
		{"hours overflow", 130, 3000, time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			tally := New()
			truth := map[qmail.Mailbox]uint64{}
			var now time.Duration
			for range c.periods {
				for range c.eachHas {
					m, n := box(int(skewed.Uint64())), 1+random.Uint64N(3)
					tally.Add(m, n)
					truth[m] += n
				}
				now += c.period
				tally.Advance(now)
			}
			for _, window := range []time.Duration{now, MaxWindow} {
				r, _ := tally.Top(now, window, len(truth))
				wantWithinMargin(t, r, truth)
			}
		})
	}
}

func TestNothingIsLostWhileAMinuteCloses(t *testing.T) {
	const writers, each = 4, 20_000
	tally := New()
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for range each {
				tally.Add(flooder, 1)
			}
		})
	}
	for minute := range time.Duration(50) {
		tally.Advance(minute * time.Minute)
	}
	group.Wait()
	r, _ := tally.Top(50*time.Minute, time.Hour, 1)
	wantRanking(t, r, writers*each, 0, Rank{flooder, writers * each})
}

func TestFirstPicksWhatSortingAllWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var r Ranking
	for _, serial := range random.Perm(500) {
		r.Ranks = append(r.Ranks, Rank{box(serial), random.Uint64N(40)})
	}
	sorted := slices.SortedFunc(slices.Values(r.Ranks), largestFirst)
	for n := range len(sorted) + 1 {
		wantRanking(t, r.first(n), 0, 0, sorted[:n]...)
	}
}

func TestAddAllocatesNothing(t *testing.T) {
	tally := New()
	next := 0
	overflowEveryShard := func() {
		for range 4 * shardCount * countersPerShard {
			tally.Add(box(next), 1)
			next++
		}
	}
	if n := testing.AllocsPerRun(2, overflowEveryShard); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestMergeWidensTheMarginOnlyForWhatAPartMayHaveLeftOut(t *testing.T) {
	a, b, c := box(1), box(2), box(3)
	whole := Ranking{Total: 12, Ranks: []Rank{{a, 7}, {b, 5}}}
	otherWhole := Ranking{Total: 9, Ranks: []Rank{{b, 8}, {c, 1}}}
	cutShort := Ranking{Total: 100, Ranks: []Rank{{b, 30}, {c, 4}}, Margin: 2}

	wantRanking(t, Merge(10), 0, 0)
	wantRanking(t, Merge(10, whole, otherWhole), 21, 0, Rank{b, 13}, Rank{a, 7}, Rank{c, 1})
	wantRanking(t, Merge(1, whole, cutShort), 112, 2, Rank{b, 35})
	wantRanking(t, Merge(2, whole, cutShort), 112, 6, Rank{b, 35}, Rank{a, 7})
	wantRanking(t, whole, 12, 0, Rank{a, 7}, Rank{b, 5})
}

func BenchmarkAdd(b *testing.B) {
	for name, mailboxes := range map[string]int{"one mailbox": 1, "a thousand": 1000, "millions": 1 << 22} {
		b.Run(name, func(b *testing.B) {
			tally := New()
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					tally.Add(box(rand.IntN(mailboxes)), 1)
				}
			})
		})
	}
}

// BenchmarkTop is the worst case: every period is full, and no mailbox is in two.
func BenchmarkTop(b *testing.B) {
	tally := New()
	var now time.Duration
	for next := 0; now < MaxWindow+time.Hour-time.Minute; now += time.Minute {
		tally.Advance(now)
		for range 12_000 {
			tally.Add(box(next), 1)
			next++
		}
	}
	for _, window := range []time.Duration{10 * time.Minute, time.Hour, MaxWindow} {
		b.Run(window.String(), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				tally.Top(now, window, MaxRanks)
			}
		})
	}
}
