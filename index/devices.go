package index

import (
	"iter"
	"math/bits"

	"github.com/beacon/beacon/qmail"
)

// Devices is a set of devices.
type Devices [4]uint64

// Has reports whether d is in the set.
func (s Devices) Has(d qmail.Device) bool { return s[d/64]&(1<<(d%64)) != 0 }

// Add puts d into the set.
func (s *Devices) Add(d qmail.Device) { s[d/64] |= 1 << (d % 64) }

// All lists the set in order.
func (s Devices) All() iter.Seq[qmail.Device] {
	return func(yield func(qmail.Device) bool) {
		for i, word := range s {
			for word != 0 {
				lowest := bits.TrailingZeros64(word)
				if !yield(qmail.Device(64*i + lowest)) {
					return
				}
				word &^= 1 << lowest
			}
		}
	}
}
