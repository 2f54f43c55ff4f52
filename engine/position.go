package engine

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/beacon/beacon/log"
)

// Position names one event of one history, so that a feed can resume just after it. It is opaque:
// store its text, and compare it only for equality. The zero Position names no event, and its text
// is empty.
type Position struct {
	offset     Offset
	epoch      log.Epoch // A restore gives the offsets that it undoes to another epoch.
	lastChange changeID  // Shows whether a gap after it took more than housekeeping.
}

// A position's text is hexadecimal: offset (8), epoch (8), last change (8), checksum (4).
const positionSize = 28

// IsZero reports whether p names no event.
func (p Position) IsZero() bool { return p == Position{} }

func (p Position) String() string {
	if p.IsZero() {
		return ""
	}
	b := make([]byte, 0, positionSize)
	for _, field := range []uint64{uint64(p.offset), uint64(p.epoch), uint64(p.lastChange)} {
		b = binary.BigEndian.AppendUint64(b, field)
	}
	return hex.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// MarshalText returns the position's text.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a position's text, also with the quotes and line end of a file that kept it.
func (p *Position) UnmarshalText(text []byte) error {
	digits := strings.ToLower(strings.Trim(string(text), "\ufeff\u00a0 \t\r\n\"'"))
	var read Position
	if b, _ := hex.DecodeString(digits); len(b) == positionSize {
		be := binary.BigEndian
		read = Position{Offset(be.Uint64(b)), log.Epoch(be.Uint64(b[8:])), changeID(be.Uint64(b[16:]))}
	}
	if read.String() != digits {
		return fmt.Errorf("%.80q is not an event's position: copy all %d digits of one", text, 2*positionSize)
	}
	*p = read
	return nil
}

// changeID stands for the latest event that was more than housekeeping, and is zero before the
// first. It mixes in the time, since two histories often have an event at the same offset.
type changeID uint64

// after is the id once an event has happened.
func (id changeID) after(ev *Event) changeID {
	switch ev.Kind {
	case ClockEvent, ExpiryEvent, ResetEvent, RetentionEvent:
		return ev.lastChange
	case BlockListEvent:
		return id
	default:
		return changeID(ev.Offset) ^ changeID(ev.Time.UnixMilli())<<32
	}
}
