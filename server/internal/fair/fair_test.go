package fair

import (
	"math/rand/v2"
	"slices"
	"testing"
)

var limits = Limits{Total: 100, Share: 4, Surplus: 10}

type note struct{ owner, number int }

type notes struct {
	*Record[int, note]
	added int
}

func newNotes() *notes { return &notes{Record: NewRecord[int, note](limits)} }

func (n *notes) add(owner, times int) {
	for range times {
		n.added++
		n.Add(owner, note{owner, n.added})
	}
}

func (n *notes) of(owner int) []note { return n.Select(func(v *note) bool { return v.owner == owner }) }

func wantCount(t *testing.T, what string, got []note, want int) {
	t.Helper()
	if got == nil || len(got) != want {
		t.Fatalf("%s has %#v, want %d entries", what, got, want)
	}
}

func TestFewOwnersCannotPushOutTheOthers(t *testing.T) {
	n := newNotes()
	for owner := range 20 {
		n.add(owner, 3)
	}
	for range 1000 {
		for flooder := 100; flooder < 105; flooder++ {
			n.add(flooder, 7)
		}
	}
	for owner := range 20 {
		wantCount(t, "a quiet owner", n.of(owner), 3)
	}
}

func TestOwnerMayUseRoomThatNobodyElseNeeds(t *testing.T) {
	n := newNotes()
	n.add(1, 1000)
	wantCount(t, "the only owner", n.of(1), limits.Total)
	wantCount(t, "an unknown owner", n.of(2), 0)
}

func TestNewcomerGetsItsShareAndTheRoomForSurplusInAFullRecord(t *testing.T) {
	n := newNotes()
	for owner := range 500 {
		n.add(owner, 1)
	}
	n.add(-1, 1000)
	const taken = 14
	wantCount(t, "the newcomer", n.of(-1), taken)
	wantCount(t, "the last owner to be pushed out", n.of(400+taken-1), 0)
	wantCount(t, "the next", n.of(400+taken), 1)
}

func TestRecordStaysBoundedAndInOrder(t *testing.T) {
	n := newNotes()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		owner := random.IntN(1 + random.IntN(300))
		n.add(owner, 1+random.IntN(6))
		all := n.Select(func(*note) bool { return true })
		wantCount(t, "the record", all, min(n.added, limits.Total))
		if !slices.IsSortedFunc(all, func(a, b note) int { return a.number - b.number }) {
			t.Fatalf("out of order: %v", all)
		}
		if latest, _ := n.Latest(func(v *note) bool { return v.owner == owner }); latest.number != n.added {
			t.Fatalf("the latest is %v after %d", latest, n.added)
		}
		if len(n.byOwner) > limits.Total {
			t.Fatalf("%d owners are remembered", len(n.byOwner))
		}
	}
	if v, found := n.Latest(func(*note) bool { return false }); found {
		t.Errorf("found %v, which is not wanted", v)
	}
}
