package event

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/log"
)

// Position names one event of one history, so that a feed can resume just after it. It is opaque:
// store its text, and compare it only for equality. The zero Position names no event, and its text
// is empty.
type Position struct {
	offset     Offset
	epoch      log.Epoch // A restore gives the offsets that it undoes to another epoch.
	lastChange ChangeID  // Shows whether a gap after it took more than housekeeping.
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
	b = binary.BigEndian.AppendUint64(b, uint64(p.offset))
	b = binary.BigEndian.AppendUint64(b, uint64(p.epoch))
	b = binary.BigEndian.AppendUint64(b, uint64(p.lastChange))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return hex.EncodeToString(b)
}

// MarshalText returns the position's text.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a position's text, also with the quotes and line end of a file that kept it.
func (p *Position) UnmarshalText(text []byte) error {
	digits := strings.ToLower(strings.Trim(string(text), "\ufeff\u00a0 \t\r\n\"'"))
	b, _ := hex.DecodeString(digits) // The comparison below catches this error too.
	r := binread.New(b)
	var read Position
	read.offset = Offset(r.Uint64())
	read.epoch = log.Epoch(r.Uint64())
	read.lastChange = ChangeID(r.Uint64())
	if read.String() != digits { // This checks the length and the checksum.
		return fmt.Errorf("%.80q is not an event's position: copy all %d digits of one", text, 2*positionSize)
	}
	*p = read
	return nil
}
