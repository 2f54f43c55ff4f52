package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log"
)

// ResetCursors is for package backup. It expires every cursor of the store in dir, which a restore
// has locked and not finished, so that no Open can come before the reset. It adds one segment.
func ResetCursors(files vfs.FS, dir string) error {
	l, err := log.Open(files.PathJoin(dir, logDir), log.Options{FS: files})
	if err != nil {
		return err
	}
	events := &eventLog{Log: l}
	return errors.Join(events.appendReset(), l.Close())
}

// appendReset needs no index, and so none of the engine's other parts.
func (l *eventLog) appendReset() error {
	for _, segment := range slices.Backward(l.Segments()) {
		last, by, readable := decodeHeader(segment.State)
		if !readable {
			continue
		}
		err := l.scan(span{segment.Base, l.End()}, func(ev *Event, _ Offset) error {
			last.apply(ev)
			return nil
		}, func(*Damage) {})
		if err != nil {
			return err
		}
		// The header has the new id too, so damage to the event does not bring the cursors back.
		last.reset = resetID(random64())
		now := time.Now()
		reset := last.event(ResetEvent, now)
		var b log.Batch
		b.Reset(l.Next())
		b.Add(reset.append(nil))
		return l.Append(&b, by.appendHeader(nil, last, now))
	}
	return nil // No cursor is valid in a log without a header.
}
