package event

import (
	"encoding/binary"
	"time"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/qmail"
)

// Header is what a segment begins with: the RAIDA id (1), the store's id (8), and a clock event.
type Header struct {
	Owner Owner
	State State // Before the segment's first event, but with that event's running time.
	Time  time.Time
}

// Owner is the store that wrote a segment.
type Owner struct {
	RAIDA qmail.RAIDA
	ID    StoreID // Zero in format 1, whose headers lack it.
}

// StoreID is random, and ties a store's segments to its directory.
type StoreID uint64

// headerHasID is set in the RAIDA id's byte from format 2 on.
const headerHasID = 0x80

// Append encodes the header.
func (h Header) Append(b []byte) []byte {
	b = append(b, byte(h.Owner.RAIDA)|headerHasID)
	b = binary.BigEndian.AppendUint64(b, uint64(h.Owner.ID))
	clock := h.State.Event(Clock, h.Time)
	return clock.Append(b)
}

// DecodeHeader returns false for a header that is lost.
func DecodeHeader(b []byte) (Header, bool) {
	var h Header
	r := binread.New(b)
	first := r.Byte()
	h.Owner.RAIDA = qmail.RAIDA(first &^ headerHasID)
	if first&headerHasID != 0 {
		h.Owner.ID = StoreID(r.Uint64())
	}
	var clock Event
	if clock.UnmarshalBinary(r.Peek()) != nil {
		return Header{}, false
	}
	h.State.Apply(&clock)
	h.Time = clock.Time
	return h, true
}

// maxClockDrift is how far the wall clock may fall behind the running time in one segment, and not count as set back.
const maxClockDrift = time.Minute

// showsSetbackSince reports whether less wall time than running time has passed since an earlier header.
func (h Header) showsSetbackSince(earlier Header) bool {
	served := h.State.Running - earlier.State.Running
	return h.Time.Before(earlier.Time.Add(served - maxClockDrift))
}
