package index

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"unsafe"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// maxChunkTells is how many bits a bitmap has.
const maxChunkTells = 128

// chunk is some consecutive Tells of a mailbox. All its fields but body and staleSummary are its
// summary, which answers most counts. The account is in mailbox.go.
type chunk struct {
	first, last      log.Offset
	earliest, latest qmail.Timestamp
	acked            []ackCount // In the order of devices.
	body             *body      // Nil while the chunk is as its key in Pebble has it.
	tells            uint8
	staleSummary     bool // The body has changed. Until summarize, first and last are only bounds, and the rest is void.
}

// ackCount is how many of a chunk's Tells a device has acked.
type ackCount struct {
	device qmail.Device
	tells  uint8
}

// body is a chunk's Tells and their acks.
type body struct {
	entries []Entry      // In the order of offsets.
	acks    []deviceAcks // In the order of devices.
}

// deviceAcks is which of a body's Tells a device has acked.
type deviceAcks struct {
	tells  bitmap
	device qmail.Device
}

// summarize brings the summary up to date with the body.
func (c *chunk) summarize() {
	entries := c.body.entries
	c.first = entries[0].Offset
	c.last = entries[len(entries)-1].Offset
	c.tells = uint8(len(entries))
	c.earliest = math.MaxUint32
	c.latest = 0
	for i := range entries {
		c.earliest = min(c.earliest, entries[i].Timestamp)
		c.latest = max(c.latest, entries[i].Timestamp)
	}
	c.acked = c.acked[:0]
	for _, a := range c.body.acks {
		if n := a.tells.count(); n > 0 {
			c.acked = append(c.acked, ackCount{device: a.device, tells: uint8(n)})
		}
	}
	c.staleSummary = false
}

// ackedBy is called for every chunk of a count, and takes half the time of slices.BinarySearchFunc.
func (c *chunk) ackedBy(d qmail.Device) int {
	// Device d has at most d others before it, and usually just that many or one less.
	for i := min(int(d), len(c.acked)-1); i >= 0 && c.acked[i].device >= d; i-- {
		if c.acked[i].device == d {
			return int(c.acked[i].tells)
		}
	}
	return 0
}

func (b *body) reset() {
	b.entries = b.entries[:0]
	b.acks = b.acks[:0]
}

// search returns the index of the first Tell at or after an offset.
func (b *body) search(at log.Offset) int {
	return sort.Search(len(b.entries), func(i int) bool { return b.entries[i].Offset >= at })
}

func (b *body) searchDevice(d qmail.Device) (int, bool) {
	return slices.BinarySearchFunc(b.acks, d, func(a deviceAcks, d qmail.Device) int { return cmp.Compare(a.device, d) })
}

// acksOf returns the Tells that a device has acked.
func (b *body) acksOf(d qmail.Device) bitmap {
	if i, found := b.searchDevice(d); found {
		return b.acks[i].tells
	}
	return bitmap{}
}

// devicesOf returns the devices that have acked the Tell at an index.
func (b *body) devicesOf(tell int) Devices {
	var devices Devices
	for i := range b.acks {
		if b.acks[i].tells.has(tell) {
			devices.Add(b.acks[i].device)
		}
	}
	return devices
}

func (b *body) setAck(tell int, d qmail.Device, acked bool) {
	i, found := b.searchDevice(d)
	if !found {
		b.acks = slices.Insert(b.acks, i, deviceAcks{device: d})
	}
	b.acks[i].tells.set(tell, acked)
}

func (b *body) remove(tell int) {
	b.entries = slices.Delete(b.entries, tell, tell+1)
	for i := range b.acks {
		b.acks[i].tells.remove(tell)
	}
}

// extend adds all of a later body's Tells, with their acks.
func (b *body) extend(later *body) {
	for i, e := range later.entries {
		b.entries = append(b.entries, e)
		for d := range later.devicesOf(i).All() {
			b.setAck(len(b.entries)-1, d, true)
		}
	}
}

// bytes is the memory that the body takes. It may be nil.
func (b *body) bytes() int {
	if b == nil {
		return 0
	}
	return int(unsafe.Sizeof(*b)) + bytesFor[Entry](cap(b.entries)) + bytesFor[deviceAcks](cap(b.acks))
}

// bytesFor is the memory that n values take.
func bytesFor[T any](n int) int {
	var value T
	return n * int(unsafe.Sizeof(value))
}
