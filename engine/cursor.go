package engine

import (
	"encoding/binary"
	"errors"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// Errors of a read, for a cursor that no store of this RAIDA id can have given.
var (
	ErrCursorFormat  = errors.New("the cursor has an unknown format")
	ErrForeignCursor = errors.New("the cursor is another RAIDA's")
)

// A cursor is: format (1), RAIDA id (1), history tag (6), log offset (8).
//
// The tag joins the epoch that wrote the offset with the latest reset. A cursor from a future that
// a restore undid names an offset that the log lacks or that another epoch wrote, so its tag fails.
const (
	cursorFormat   = 1
	cursorOffsetAt = 8
)

// cursorCodec turns offsets into cursors and back.
type cursorCodec struct {
	raida qmail.RAIDA
	log   *event.Log
}

// encode returns false if the log does not hold the offset.
func (cc cursorCodec) encode(at Offset, view *event.View) (qmail.Cursor, bool) {
	epoch, held := cc.log.EpochAt(at)
	tag := uint64(epoch) ^ uint64(view.Reset)
	var c qmail.Cursor
	binary.BigEndian.PutUint64(c[:], tag) // The next two lines overwrite its first two bytes.
	c[0] = cursorFormat
	c[1] = byte(cc.raida)
	binary.BigEndian.PutUint64(c[cursorOffsetAt:], uint64(at))
	return c, held
}

// offset is the one that a cursor names, in whichever history.
func (cc cursorCodec) offset(c qmail.Cursor) (Offset, error) {
	if c[0] != cursorFormat {
		return 0, ErrCursorFormat
	}
	if qmail.RAIDA(c[1]) != cc.raida {
		return 0, ErrForeignCursor
	}
	return Offset(binary.BigEndian.Uint64(c[cursorOffsetAt:])), nil
}

// resolve returns the first offset that a read after the cursor may list.
func (cc cursorCodec) resolve(c qmail.Cursor, view *event.View) (from Offset, expired bool, err error) {
	if c.IsZero() {
		return view.Horizon, false, nil
	}
	at, err := cc.offset(c)
	if err != nil {
		return 0, false, err
	}
	ours, held := cc.encode(at, view)
	isOfThisHistory := held && ours == c
	if !isOfThisHistory || at < view.Horizon {
		return view.Horizon, true, nil
	}
	return at + 1, false, nil
}

// Behind reports whether a cursor may be from a node that is ahead of this one, so that Read would
// wait. A caller that must not wait has CatchUp called elsewhere, and sets Query.CaughtUp. A single
// beacon is never behind.
func (e *Engine) Behind(c qmail.Cursor) bool {
	at, err := e.cursors.offset(c)
	return err == nil && e.parts.Journal.MayBeBehind(at)
}

// CatchUp returns once the engine has all that any node had when the cursor was handed out. If it is
// Behind even then, the cursor is from a lost history.
func (e *Engine) CatchUp(c qmail.Cursor) error {
	if !e.Behind(c) {
		return nil
	}
	at, _ := e.cursors.offset(c) // Behind has checked it.
	return e.parts.Journal.CatchUp(at)
}
