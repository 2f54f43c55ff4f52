package client

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInboxKeepsEverythingAcrossARestartAndInPrivate(t *testing.T) {
	dir, mail := filepath.Join(t.TempDir(), "new", "inbox"), records(1, 2)
	position := Position{qmail.Cursor{1}, []qmail.Ack{{GUID: qmail.GUID{2}, Version: 3}}, true}
	farOff := time.UnixMilli(1 << 60) // JSON has no form for it.
	in := must(OpenInbox(dir, me))
	device := must(in.Device())
	added := must(in.Add([]Tell{{Record: mail[0]}, {Record: mail[0]}, {Record: mail[1], Published: farOff}}))
	if err := errors.Join(in.SetPosition(14, position), in.MarkDelivered(1), in.Close()); err != nil || len(added) != 2 {
		t.Fatal(len(added), err)
	}

	in = must(OpenInbox(dir, me))
	defer in.Close()
	if got, found, _ := in.Position(14); !found || !got.equal(position) || must(in.Device()) != device {
		t.Errorf("position %+v, device %d", got, must(in.Device()))
	}
	if got := must(in.Undelivered()); len(got) != 1 || !bytes.Equal(got[0].Record, mail[1]) || !got[0].Published.Equal(farOff) {
		t.Errorf("undelivered %+v", got)
	}
	if got := must(in.Add([]Tell{{Record: mail[0]}, {Record: records(1, 1)[0]}})); len(got) != 1 || !got[0].Edit {
		t.Errorf("a repeat and an edit added %+v", got)
	}
	if !bytes.Equal(must(os.ReadFile(in.Path(mail[0]))), mail[0]) {
		t.Error("the file is not the record")
	}
	for _, path := range []string{dir, in.Path(mail[0])} {
		if mode := must(os.Stat(path)).Mode(); mode&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %s", path, mode)
		}
	}
}

func TestInboxTakesOneListenerAndOneMailbox(t *testing.T) {
	dir := t.TempDir()
	first := must(OpenInbox(dir, me))
	if _, err := OpenInbox(dir, me); !errors.Is(err, errInboxInUse) {
		t.Errorf("a second listener got %v", err)
	}
	_ = first.Close()
	if err := first.SetPosition(11, Position{}); err == nil {
		t.Error("a closed inbox was written without its lock")
	}
	if _, err := OpenInbox(dir, qmail.Mailbox{Serial: 3}); err == nil || !strings.Contains(err.Error(), "belongs to 2@bit") {
		t.Errorf("another mailbox got %v", err)
	}
	_ = must(OpenInbox(dir, me)).Close()
}

func TestRandomDeviceIsNeverZeroOrOne(t *testing.T) {
	seen := map[qmail.Device]bool{}
	for range 3000 {
		in := &Inbox{disk: newDisk()}
		if err := in.load(me); err != nil {
			t.Fatal(err)
		}
		seen[must(in.Device())] = true
	}
	if seen[0] || seen[1] || len(seen) < 200 {
		t.Errorf("%d different ids; 0: %t, 1: %t", len(seen), seen[0], seen[1])
	}
}

func TestDamagedInboxSaysHowToRecoverAndThatWorks(t *testing.T) {
	for contents, want := range map[string]string{"": "damaged", "{}": "damaged", `{"format":1`: "damaged", `{"format":2}`: "newer"} {
		mail := records(1, 2)
		r := newRig(t, newBeacon(11, mail...))
		r.Device = nil
		r.catchUp()
		r.disk.names[stateFile], r.disk.names[fileOf(mail[1])] = []byte(contents), []byte("rot")
		if err := r.open(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", contents, err)
		}
		delete(r.disk.names, stateFile)
		r.catchUp()
		r.wantDelivered(mail, mail[1:])
	}
}

func TestInboxRemovesOnlyItsOwnLeftovers(t *testing.T) {
	d := newDisk()
	d.names[fileOf(records(1, 1)[0])+osfile.PartialSuffix], d.names["notes.partial"] = nil, nil
	if err := (&Inbox{disk: d}).load(me); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(must(d.list()), " "); got != "inbox.json notes.partial" {
		t.Errorf("the directory holds %s", got)
	}
}

func TestInboxReadsNoFileBeyondItsBound(t *testing.T) {
	dir, mail := t.TempDir(), []Tell{{Record: records(1, 1)[0]}}
	grow := func(name string, size int64) {
		if err := os.Truncate(filepath.Join(dir, name), size); err != nil {
			t.Fatal(err)
		}
	}
	in := must(OpenInbox(dir, me))
	must(in.Add(mail))
	grow(fileOf(mail[0].Record), qmail.MaxRecordSize+1)
	if _, err := in.disk.read(fileOf(mail[0].Record), qmail.MaxRecordSize); !errors.Is(err, errOversize) {
		t.Errorf("reading an oversize record gave %v", err)
	}
	added := must(in.Add(mail))
	if len(added) != 1 || added[0].Edit || !bytes.Equal(must(os.ReadFile(in.Path(mail[0].Record))), mail[0].Record) {
		t.Errorf("an oversize record was not replaced as a damaged one is: %+v", added)
	}
	_ = in.Close()

	grow(stateFile, maxStateSize+1)
	if _, err := OpenInbox(dir, me); err == nil || !strings.Contains(err.Error(), "inbox.json is over 256 MiB") {
		t.Errorf("an oversize inbox.json gave %v", err)
	}
}
