package engine_test

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
)

func TestNoDeviceMissesATellWhoseSegmentIsPutBack(t *testing.T) {
	const segment = "data/log/0000000000000000.seg"
	for name, harm := range map[string]func(*Beacon, engine.Offset){
		"a record rots": func(b *Beacon, first engine.Offset) { b.Rot(first) },
		"and the index is rebuilt without it": func(b *Beacon, first engine.Offset) {
			b.Rot(first)
			b.Rebuild()
		},
		"the segment is missing": func(b *Beacon, _ engine.Offset) {
			Must(b.T, b.Close())
			Must(b.T, b.Opts.FS.Remove(segment))
			b.Open()
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := OpenStill(t, engine.Options{})
			sent := b.Send(Bob, 1)
			first := b.EventsOf(engine.PublicationEvent)[0].Offset
			b.Restart()
			sent = append(sent, b.Send(Bob, 1)...)
			Must(t, vfs.Copy(b.Opts.FS, segment, "good"))
			harm(b, first)
			past := engine.Query{Mailbox: Bob, After: b.Want(engine.Query{Mailbox: Bob}, sent[1]).Next}
			b.Restart()
			b.Want(past) // While the damage lasts, so do the cursors.

			Must(t, b.Close())
			Must(t, b.Opts.FS.Rename("good", segment))
			b.Open()
			caughtUp := engine.Query{Mailbox: Bob, After: b.Want(past, sent...).Next}
			b.WantSound()
			b.Restart()
			b.Want(caughtUp) // They expire only once.
		})
	}
}
