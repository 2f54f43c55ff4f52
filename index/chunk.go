package index

import (
	"math"
	"math/bits"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// maxChunkTells is how many bits a bitmap has.
const maxChunkTells = 128

// chunk is a stretch of a mailbox's order. Its summary answers most counts without its body.
type chunk struct {
	first, last      Offset
	earliest, latest qmail.Timestamp
	acked            []ackCount // In the order of devices.
	body             *body      // Nil while the chunk is as its key in Pebble has it.
	tells            uint8
	outdated         bool // The body has changed. Until summarize, first and last are only bounds.
}

type ackCount struct {
	device qmail.Device
	tells  uint8
}

// body is a chunk's Tells and their acks.
type body struct {
	entries []Entry
	acks    []deviceAcks // In the order of devices.
}

type deviceAcks struct {
	tells  bitmap
	device qmail.Device
}

// bitmap is a set of places in a body's entries.
type bitmap [2]uint64

func (b bitmap) has(i int) bool { return b[i>>6&1]>>(i&63)&1 != 0 }
func (b bitmap) count() int     { return bits.OnesCount64(b[0]) + bits.OnesCount64(b[1]) }

// without closes the gap that a place leaves.
func (b bitmap) without(i int) bitmap {
	shifted, before := bitmap{b[0]>>1 | b[1]<<63, b[1] >> 1}, uint64(1)<<(i&63)-1
	if i < 64 {
		return bitmap{b[0]&before | shifted[0]&^before, shifted[1]}
	}
	return bitmap{b[0], b[1]&before | shifted[1]&^before}
}

func (c *chunk) summarize() {
	entries := c.body.entries
	c.first, c.last, c.tells = entries[0].Offset, entries[len(entries)-1].Offset, uint8(len(entries))
	c.earliest, c.latest, c.outdated = math.MaxUint32, 0, false
	for i := range entries {
		c.earliest, c.latest = min(c.earliest, entries[i].Timestamp), max(c.latest, entries[i].Timestamp)
	}
	c.acked = c.acked[:0]
	for _, a := range c.body.acks {
		if n := a.tells.count(); n > 0 {
			c.acked = append(c.acked, ackCount{a.device, uint8(n)})
		}
	}
}

// ackedBy is called for every chunk of a count, and takes half the time of slices.BinarySearchFunc.
func (c *chunk) ackedBy(d qmail.Device) int {
	// A device has no more than its number before it, and usually just that many or one less.
	for i := min(int(d), len(c.acked)-1); i >= 0 && c.acked[i].device >= d; i-- {
		if c.acked[i].device == d {
			return int(c.acked[i].tells)
		}
	}
	return 0
}

func (b *body) empty() { b.entries, b.acks = b.entries[:0], b.acks[:0] }

// search returns the place of the first Tell at or after an offset, and whether it is at it.
func (b *body) search(at Offset) (int, bool) {
	low, high := 0, len(b.entries)
	for low < high {
		if middle := (low + high) / 2; b.entries[middle].Offset < at {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(b.entries) && b.entries[low].Offset == at
}

func (b *body) searchDevice(d qmail.Device) (int, bool) {
	return slices.BinarySearchFunc(b.acks, d, func(a deviceAcks, d qmail.Device) int { return int(a.device) - int(d) })
}

func (b *body) acksOf(d qmail.Device) bitmap {
	if i, found := b.searchDevice(d); found {
		return b.acks[i].tells
	}
	return bitmap{}
}

func (b *body) devicesOf(place int) (devices Devices) {
	for i := range b.acks {
		if b.acks[i].tells.has(place) {
			devices.Add(b.acks[i].device)
		}
	}
	return devices
}

func (b *body) setAck(place int, d qmail.Device, acked bool) {
	i, found := b.searchDevice(d)
	if !found {
		b.acks = slices.Insert(b.acks, i, deviceAcks{device: d})
	}
	word, bit := &b.acks[i].tells[place/64], uint64(1)<<(place%64)
	if *word &^= bit; acked {
		*word |= bit
	}
}

func (b *body) remove(place int) {
	b.entries = slices.Delete(b.entries, place, place+1)
	for i := range b.acks {
		b.acks[i].tells = b.acks[i].tells.without(place)
	}
}

// copyTell adds one of another body's Tells at the end.
func (b *body) copyTell(from *body, place int) {
	b.entries = append(b.entries, from.entries[place])
	for d := range from.devicesOf(place).All() {
		b.setAck(len(b.entries)-1, d, true)
	}
}
