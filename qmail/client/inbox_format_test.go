package client

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

// The first release wrote testdata/inbox-format-1, so never write it anew. Its listener delivered a
// Tell from each of two beacons, then stored an edit and a third Tell and could not print them.
func TestInboxOfFormat1OpensWhole(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/inbox-format-1")); err != nil {
		t.Fatal(err)
	}
	var stored []Tell // The first Tell, its edit, the second and the third.
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.tell"))) {
		stored = append(stored, Tell{Record: must(qmail.ParseRecord(must(os.ReadFile(path))))})
	}
	in := must(OpenInbox(dir, me))
	defer in.Close()
	want := func(what string, got, want any) {
		t.Helper()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", what, got, want)
		}
	}

	want("device", must(in.Device()), qmail.Device(13))
	for beacon, saved := range map[qmail.RAIDA]struct {
		cursor string
		acks   []qmail.Ack
	}{
		11: {"010b46543480bfc00000000000006395", []qmail.Ack{{GUID: qmail.GUID{1}, Version: 2}, {GUID: qmail.GUID{3}, Version: 1}}},
		14: {cursor: "010e3ad50b1bf76a000000000000606a"},
	} {
		position, _, _ := in.Position(beacon)
		want("cursor", position.Cursor.String(), saved.cursor)
		want("acks owed", position.Acks, saved.acks)
	}
	want("undelivered", must(in.Undelivered()), []Tell{
		{Record: stored[1].Record, Beacon: 11, Version: 2, Published: time.UnixMilli(1798216116769), Edit: true},
		{Record: stored[3].Record, Beacon: 11, Version: 1, Published: time.UnixMilli(1798216116867)},
	})
	want("stored Tells that count as new", len(must(in.Add(stored))), 0)
	back := Tell{Record: stored[0].Record, Beacon: 11, Version: 3, Edit: true}
	want("an edit back to the first form", must(in.Add([]Tell{back})), []Tell{back})
}
