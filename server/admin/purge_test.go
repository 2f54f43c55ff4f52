package admin

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// slowClock is a day behind this machine's, as that of another node may be.
type slowClock struct{ opened time.Time }

func (slowClock) Wall() time.Time { return time.Now().Add(-24 * time.Hour) }

func (c slowClock) Monotonic() time.Duration { return time.Since(c.opened) }

func TestTimeOfAPurgeUndoesItAndNoOtherWhateverTheLogsClockSays(t *testing.T) {
	ctx := t.Context()
	store, err := Open(ctx, "data", engine.Options{RAIDA: new(qmail.RAIDA(11)), FS: vfs.NewMem(), Clock: slowClock{time.Now()}})
	must(t, err)
	defer store.Close()
	bob := qmail.Mailbox{Serial: 2}
	whole := Selection{Mailbox: &bob}
	sendAndPurge := func(guids ...qmail.GUID) PurgeResult {
		time.Sleep(2 * time.Millisecond) // The log's times are in milliseconds.
		for _, guid := range guids {
			_, err := store.Import(ctx, []ImportedTell{{Mailbox: bob, Record: qmail.SampleRecord(guid, bob, 1), FileTime: time.Unix(1, 0)}}, false)
			must(t, err)
		}
		purged, err := store.Purge(ctx, PurgeRequest{Selection: whole, Apply: true}, Watcher{})
		must(t, err)
		return purged
	}
	sendAndPurge(qmail.GUID{1})
	mistake := sendAndPurge(qmail.GUID{2}, qmail.GUID{3})
	sendAndPurge(qmail.GUID{3}, qmail.GUID{4})

	back, err := store.Unpurge(ctx, PurgeRequest{Selection: whole}.Undo(mistake), Watcher{})
	must(t, err)
	if back.Tells != 1 || back.Latest[0].GUID != (qmail.GUID{2}) {
		t.Errorf("brought back %+v", back)
	}
}
