package engine

import (
	"encoding/binary"

	"github.com/beacon/beacon/qmail"
)

// A cursor is: format (1), RAIDA id (1), history tag (6), log offset (8).
//
// The tag joins the epoch that wrote the offset with the latest reset. A cursor from a future that
// a restore undid names an offset that the log lacks or that another epoch wrote, so its tag fails.
const (
	cursorFormat = 1
	tagMask      = 1<<48 - 1
)

// cursor returns false if the log does not hold the offset.
func (r *reader) cursor(at Offset, v *view) (c qmail.Cursor, ok bool) {
	epoch, ok := r.events.EpochAt(at)
	binary.BigEndian.PutUint64(c[:], (uint64(epoch)^uint64(v.reset))&tagMask)
	binary.BigEndian.PutUint64(c[8:], uint64(at))
	c[0], c[1] = cursorFormat, byte(r.raida)
	return c, ok
}

// resolve returns the first offset that a read after the cursor may list.
func (r *reader) resolve(c qmail.Cursor, v *view) (from Offset, expired bool, err error) {
	switch {
	case c.IsZero():
		return v.horizon, false, nil
	case c[0] != cursorFormat:
		return 0, false, ErrCursorFormat
	case qmail.RAIDA(c[1]) != r.raida:
		return 0, false, ErrForeignCursor
	}
	at := Offset(binary.BigEndian.Uint64(c[8:]))
	if ours, ok := r.cursor(at, v); !ok || ours != c || at < v.horizon {
		return v.horizon, true, nil
	}
	return at + 1, false, nil
}
