package engine

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestNoDeviceMissesATellWhoseSegmentIsPutBack(t *testing.T) {
	const segment = "data/log/0000000000000000.seg"
	for name, harm := range map[string]func(*beacon, Offset){
		"a record rots": func(b *beacon, first Offset) { b.rot(first) },
		"and the index is rebuilt without it": func(b *beacon, first Offset) {
			b.rot(first)
			b.rebuild()
		},
		"the segment is missing": func(b *beacon, _ Offset) {
			must(b.t, b.Close())
			must(b.t, b.opts.FS.Remove(segment))
			b.open()
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := openStill(t, Options{})
			sent := b.send(bob, 1)
			first := b.eventsOf(PublicationEvent)[0].Offset
			b.restart()
			sent = append(sent, b.send(bob, 1)...)
			must(t, vfs.Copy(b.opts.FS, segment, "good"))
			harm(b, first)
			past := Query{Mailbox: bob, After: b.want(Query{Mailbox: bob}, sent[1]).Next}
			b.restart()
			b.want(past) // While the damage lasts, so do the cursors.

			must(t, b.Close())
			must(t, b.opts.FS.Rename("good", segment))
			b.open()
			caughtUp := Query{Mailbox: bob, After: b.want(past, sent...).Next}
			b.wantSound()
			b.restart()
			b.want(caughtUp) // They expire only once.
		})
	}
}
