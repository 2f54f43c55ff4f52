package fuzz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

const logDir = dataDir + "/log"

// writtenLog returns the files of a log with a compressed segment and two raw ones, and its records.
func writtenLog(t testing.TB) (disk.Image, map[log.Offset][]byte) {
	d, records := disk.New(1), map[log.Offset][]byte{}
	must(t, d.Start().MkdirAll(logDir, 0o700))
	l, err := log.Open(logDir, log.Options{FS: d.Start(), SegmentSize: 2*headerSize + 1500})
	must(t, err)
	for n := 0; len(l.Segments()) < 3 || n%4 != 0; n++ {
		var b log.Batch
		b.Reset(l.Next())
		for i := range 1 + n%3 {
			record := bytes.Repeat(fmt.Appendf(nil, "record %d.%d ", n, i), 1+n%7)
			records[b.Add(record)] = record
		}
		must(t, l.Append(&b, []byte("state")))
	}
	_, err = l.Compress(t.Context(), 0)
	must(t, errors.Join(err, l.Close()))
	return d.Image(), records
}

// FuzzSegment writes over part of a segment and perhaps cuts it. With signed, the headers' checksums
// are made to hold again, so that their fields are believed.
//
// One failure is no fault of the log's: a signed header whose previous base lies inside the segment
// before ends that segment there, since a refused batch and a missing file look the same.
func FuzzSegment(f *testing.F) {
	image, records := writtenLog(f)
	names := slices.Sorted(maps.Keys(image))
	for which := range uint8(len(names)) {
		for _, at := range []uint16{10, 18, 42, 2 * headerSize, 2*headerSize + 8, 2*headerSize + 40} {
			f.Add(which, at, []byte{0xff, 1}, uint16(0), at < headerSize)
		}
		f.Add(which, uint16(0), []byte{}, uint16(30), false)
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint16, patch []byte, cut uint16, signed bool) {
		d, harmed := disk.New(1), names[int(which)%len(names)]
		for name, contents := range image {
			d.Put(name, contents)
		}
		b := slices.Clone(image[harmed])
		copy(b[int(at)%len(b):], patch)
		if signed {
			binary.BigEndian.PutUint32(b[headerSize-4:], crc32.Checksum(b[:headerSize-4], crc32.MakeTable(crc32.Castagnoli)))
			copy(b[headerSize:], b[:headerSize])
		}
		d.Put(harmed, b[:max(0, len(b)-int(cut))])

		l, err := log.Open(logDir, log.Options{FS: d.Start(), SegmentSize: 1 << 20})
		if errors.Is(err, log.ErrNewerFormat) && signed {
			return
		}
		must(t, err)
		defer l.Close()
		checkHarmedLog(t, l, records, path.Base(harmed), harmed == names[len(names)-1])
	})
}

// checkHarmedLog wants no record that was not written, and none missing that was outside the harmed
// file or that goes unreported. Only the last file can lose its end in silence.
func checkHarmedLog(t *testing.T, l *log.Log, records map[log.Offset][]byte, harmed string, last bool) {
	missing := maps.Clone(records)
	var damage []*log.Damage
	must(t, l.Scan(0, l.End(), func(at, _ log.Offset, record []byte) error {
		if !bytes.Equal(record, missing[at]) {
			t.Fatalf("offset %d gave %q, which was not written there", at, record)
		}
		delete(missing, at)
		return nil
	}, func(d *log.Damage) { damage = append(damage, d) }))

	for at, want := range records {
		got, _, err := l.Read(at, len(want), nil)
		if err == nil && !bytes.Equal(got, want) || err != nil && missing[at] == nil {
			t.Fatalf("a read of offset %d gave %q, %v", at, got, err)
		}
		reported := slices.ContainsFunc(damage, func(d *log.Damage) bool { return d.From <= at && at < d.To })
		if missing[at] != nil && !reported && (!last || at < l.End()) {
			t.Fatalf("the record at %d is gone without a word", at)
		}
	}
	for _, s := range l.Segments() {
		for at := range missing {
			if s.Name != harmed && s.Base <= at && at < s.End {
				t.Fatalf("harm to %s cost the record at %d in %s", harmed, at, s.Name)
			}
		}
	}
}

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
