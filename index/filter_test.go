package index

import (
	"runtime"
	"testing"
)

func TestFilterOfAnySizeKeepsWhatItWasGiven(t *testing.T) {
	const given = 10_000
	for _, capacity := range []int{given, 4_000_000} {
		f := newFilter(capacity)
		for i := range uint64(given) {
			f.add(spread(i))
		}
		runtime.GC()
		var held, mistaken uint64
		for i := range uint64(given) {
			held += f.has(spread(i), spread(spread(i)))
			mistaken += f.has(spread(i+given), spread(spread(i+given)))
		}
		if held != given || mistaken > given/200 {
			t.Errorf("a filter for %d holds %d of %d names, and %d others", capacity, held, given, mistaken)
		}
	}
}
