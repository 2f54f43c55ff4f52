package control

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server"
)

var bob = qmail.Mailbox{Serial: 2}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startBeacon(t *testing.T) (*Socket, *Client) {
	options := server.Options{
		Data: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
		Engine: engine.Options{SegmentSize: engine.MinSegmentSize, CompressAfter: time.Nanosecond, ManualUpkeep: true},
	}
	socket := NewSocket(&options)
	s, err := server.Listen(options)
	must(t, err)
	t.Cleanup(func() {
		socket.Close()
		must(t, s.Close())
	})
	must(t, s.Open(t.Context()))
	must(t, socket.Listen(s))
	client, err := Dial(options.Data)
	must(t, err)
	return socket, client
}

func tells(first, n int) (list []ImportedTell) {
	for i := first; i < first+n; i++ {
		list = append(list, ImportedTell{bob, qmail.SampleRecord(qmail.GUID{byte(i >> 8), byte(i)}, bob, 1), time.Unix(0, 0)})
	}
	return list
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// A hang-up is all that the beacon sees of a backup that was killed.
func TestHoldLastsUntilItsClientHangsUp(t *testing.T) {
	socket, client := startBeacon(t)
	_, err := client.Import(t.Context(), tells(0, 200), false)
	must(t, err)
	source, hangUp, err := client.Hold(t.Context())
	must(t, err)
	held := filepath.Join(socket.dir, source.Files[0].Path)
	removed := func() bool {
		must(t, socket.store.engine.Upkeep())
		_, err := os.Stat(held)
		return err != nil
	}
	_, err = client.Import(t.Context(), tells(200, 1), false)
	must(t, err)
	eventually(t, "the segment is compressed", func() bool {
		if removed() {
			t.Fatal("a held segment was removed")
		}
		return socket.store.engine.Stats().SegmentsCompressed > 0
	})
	hangUp()
	eventually(t, "the raw segment is removed", removed)
}

func TestShutdownDoesNotWaitForClients(t *testing.T) {
	socket, client := startBeacon(t)
	_, release, err := client.Hold(t.Context())
	must(t, err)
	defer release()
	silent, err := client.dial()
	must(t, err)
	defer silent.Close()
	err = client.Events(t.Context(), 0, true, func(*engine.Event) error {
		socket.Close()
		return nil
	}, nil)
	if _, dialErr := Dial(socket.dir); !errors.Is(err, ErrNotRunning) || !errors.Is(dialErr, ErrNotRunning) {
		t.Fatalf("following: %v; dialling: %v", err, dialErr)
	}
}

func TestImportLargerThanTheCommitQueueKeepsItsOrder(t *testing.T) {
	_, client := startBeacon(t)
	sent := tells(0, 5000)
	_, err := client.Import(t.Context(), sent, false)
	must(t, err)
	box, err := client.Mailbox(t.Context(), bob)
	if must(t, err); len(box.Tells) != len(sent) {
		t.Fatalf("%d of %d Tells", len(box.Tells), len(sent))
	}
	for i, held := range box.Tells {
		if held.Record.GUID() != sent[i].Record.GUID() {
			t.Fatalf("Tell %d is %s", i, held.Record)
		}
	}
}

func TestBadRequestGetsAnErrorAndHarmsNothing(t *testing.T) {
	_, client := startBeacon(t)
	for want, r := range map[string]request{
		"too old":          {Operation: "defragment"},
		"malformed record": {Operation: opImport, Tells: []ImportedTell{{Record: qmail.Record{1}}}},
		"needs a record":   {Operation: opImport, Tells: []ImportedTell{{}}},
	} {
		if _, err := call[bool](t.Context(), client, r, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if s, err := client.Summary(t.Context()); err != nil || s.Tells != 0 || s.Beacon == nil {
		t.Fatalf("%+v, %v", s, err)
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	_, client := startBeacon(t)
	var releases []func()
	eventually(t, "every place is held", func() bool {
		if _, release, err := client.Hold(t.Context()); err == nil {
			releases = append(releases, release)
		}
		return len(releases) == maxConnections
	})
	if _, err := client.Summary(t.Context()); err == nil || !strings.Contains(err.Error(), "other commands") {
		t.Fatalf("got %v", err)
	}
	releases[0]()
	eventually(t, "a place is free", func() bool {
		_, err := client.Summary(t.Context())
		return err == nil
	})
}

func TestCancelledCallReturns(t *testing.T) {
	_, client := startBeacon(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := client.Events(ctx, 0, true, func(*engine.Event) error { cancel(); return nil }, nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
