package fuzz

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

const logDir = dataDir + "/log"

// loggedEvents returns one event of each kind as the log holds it.
func loggedEvents(t testing.TB) (events [][]byte) {
	r := newRig(t)
	r.publish(1)
	_, ackErr := r.Ack(engine.Acknowledgement{Mailbox: bob, Acks: []qmail.Ack{{GUID: guid(0), Version: 1}}})
	_, importErr := r.Publish(engine.Publication{Record: sample, To: mailboxes, FileTime: time.Unix(1, 2)})
	retryErr := r.send(r.records[0])
	_, retireErr := r.Retire(bob, 0)
	_, purgeErr := r.Purge(t.Context(), engine.Purge{Mailbox: bob}, nil)
	_, blockErr := r.Block(engine.Block{Sender: alice}, engine.Block{Sender: carol, To: &bob})
	_, unblockErr := r.Unblock(engine.Block{Sender: alice})
	r.stop()
	must(t, errors.Join(purgeErr, blockErr, unblockErr))
	must(t, errors.Join(ackErr, importErr, retryErr, retireErr, engine.Rebuild(t.Context(), dataDir, r.options(), false)))
	l, err := log.Open(logDir, log.Options{FS: r.disk.Start(), ReadOnly: true})
	must(t, err)
	defer l.Close()
	must(t, l.Scan(0, l.End(), func(_, _ log.Offset, event []byte) error {
		events = append(events, slices.Clone(event))
		return nil
	}, func(d *log.Damage) { t.Fatal(d) }))
	return events
}

func FuzzEvent(f *testing.F) {
	events := loggedEvents(f)
	for _, event := range events {
		f.Add(event)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var fresh engine.Event
		if fresh.UnmarshalBinary(b) != nil {
			return
		}
		if fresh.Kind.String() == "unknown" || fresh.Kind == engine.PublicationEvent && (len(fresh.Record) < qmail.RecordHeaderSize || !bytes.HasSuffix(b, fresh.Record)) {
			t.Fatalf("%+v was taken for an event", fresh)
		}
		for _, earlier := range events { // A replay decodes every event into the same value.
			var reused engine.Event
			must(t, errors.Join(reused.UnmarshalBinary(earlier), reused.UnmarshalBinary(b)))
			if got, want := fmt.Sprint(reused), fmt.Sprint(fresh); got != want {
				t.Fatalf("after another event it decodes as %s instead of %s", got, want)
			}
		}
	})
}
