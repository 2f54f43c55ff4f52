package index

import (
	"runtime"
	"testing"
)

func TestFilterOfAnySizeKeepsWhatItWasGiven(t *testing.T) {
	const given = 10_000
	probeAt := func(i int) probe {
		_, guid := tellAt(i, 1)
		return probeFor(guid)
	}
	for _, capacity := range []int{given, 4_000_000} {
		f := newFilter(capacity)
		for i := range given {
			f.add(probeAt(i))
		}
		runtime.GC()
		var kept, mistaken uint64
		for i := range given {
			kept += f.test(probeAt(i))
			mistaken += f.test(probeAt(given + i))
		}
		if kept != given || mistaken > given/200 {
			t.Errorf("a filter for %d has %d of its %d GUIDs, and %d others", capacity, kept, given, mistaken)
		}
	}
}
