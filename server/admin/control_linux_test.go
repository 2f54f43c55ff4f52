package admin

import (
	"cmp"
	"context"
	"errors"
	"io"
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
		Engine: server.EngineOptions{SegmentSize: engine.MinSegmentSize, CompressAfter: time.Nanosecond},
		OpenEngine: func(ctx context.Context, dir string, opts engine.Options) (*engine.Engine, error) {
			opts.ManualUpkeep = true
			return engine.Open(ctx, dir, opts)
		},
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
func TestPinLastsUntilItsClientHangsUp(t *testing.T) {
	socket, client := startBeacon(t)
	_, err := client.Import(t.Context(), tells(0, 200), false)
	must(t, err)
	source, hangUp, err := client.Pin(t.Context())
	must(t, err)
	pinned := filepath.Join(socket.dir, source.Files[0].Path)
	removed := func() bool {
		must(t, socket.store.engine.Upkeep())
		_, err := os.Stat(pinned)
		return err != nil
	}
	_, err = client.Import(t.Context(), tells(200, 1), false)
	must(t, err)
	eventually(t, "the segment is compressed", func() bool {
		if removed() {
			t.Fatal("a pinned segment was removed")
		}
		return socket.store.engine.Stats().SegmentsCompressed > 0
	})
	hangUp()
	eventually(t, "the raw segment is removed", removed)
}

func TestShutdownDoesNotWaitForClients(t *testing.T) {
	socket, client := startBeacon(t)
	_, release, err := client.Pin(t.Context())
	must(t, err)
	defer release()
	silent, err := client.dial()
	must(t, err)
	defer silent.Close()
	err = client.feed(t.Context(), &Feed{Follow: true, Visit: func(*engine.Event) error {
		socket.Close()
		return nil
	}})
	if _, dialErr := Dial(socket.dir); !errors.Is(err, ErrNotRunning) || !errors.Is(dialErr, ErrNotRunning) {
		t.Fatalf("following: %v; dialling: %v", err, dialErr)
	}
}

func TestImportLargerThanTheCommitQueueKeepsItsOrder(t *testing.T) {
	_, client := startBeacon(t)
	sent := tells(0, 5000)
	_, err := client.Import(t.Context(), sent, false)
	must(t, err)
	n := 0
	_, err = client.Mailbox(t.Context(), bob, func(held *engine.HeldTell) error {
		if held.Record.GUID() != sent[n].Record.GUID() || len(held.Record) != qmail.RecordHeaderSize {
			t.Fatalf("Tell %d is %s, in %d bytes", n, held.Record, len(held.Record))
		}
		n++
		return nil
	})
	must(t, err)
	if n != len(sent) {
		t.Fatalf("%d of %d Tells", n, len(sent))
	}
}

func TestOnlyMatchingEventsCrossTheSocket(t *testing.T) {
	_, client := startBeacon(t)
	sent, crossed := tells(0, 100), 0
	_, err := client.Import(t.Context(), sent, false)
	must(t, err)
	_, err = call[bool](t.Context(), client, request{Operation: opFeed, Filter: Filter{GUID: new(sent[7].Record.GUID())}}, func(r reply) error {
		if r.Event != nil {
			crossed++
		}
		return nil
	})
	must(t, err)
	if crossed != 1 {
		t.Fatalf("%d events crossed", crossed)
	}
}

func TestSuspendedCommandDelaysNoWrite(t *testing.T) {
	_, client := startBeacon(t)
	_, err := client.Import(t.Context(), tells(0, 4000), false) // More than a socket buffers.
	must(t, err)
	write := func() error {
		_, err := client.Import(t.Context(), tells(4000, 1), false)
		return cmp.Or(err, io.EOF)
	}
	_, inspecting := client.Mailbox(t.Context(), bob, func(*engine.HeldTell) error { return write() })
	dumping := client.feed(t.Context(), &Feed{Visit: func(*engine.Event) error { return write() }})
	if !errors.Is(inspecting, io.EOF) || !errors.Is(dumping, io.EOF) {
		t.Fatalf("while inspecting: %v; while dumping: %v", inspecting, dumping)
	}
}

// Close ends each request's context and then waits for it, and a summary reads the whole index.
func TestSummaryStopsWithItsSession(t *testing.T) {
	socket, client := startBeacon(t)
	_, err := client.Import(t.Context(), tells(0, 10), false)
	must(t, err)
	ctx, hangUp := context.WithCancel(t.Context())
	hangUp()
	result, err := socket.perform(session{ctx: ctx}, request{Operation: opSummary})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %+v and the error %v, want %v", result, err, context.Canceled)
	}
}

func TestBadRequestGetsAnErrorAndHarmsNothing(t *testing.T) {
	_, client := startBeacon(t)
	for want, r := range map[string]request{
		`too old for "defragment": restart it`: {Operation: "defragment"},
		"malformed record":                     {Operation: opImport, Tells: []ImportedTell{{Record: qmail.Record{1}}}},
		"older than the running beacon":        {Operation: opMailbox},
		"needs a record":                       {Operation: opImport, Tells: []ImportedTell{{}}},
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
	eventually(t, "every connection is in use", func() bool {
		if _, release, err := client.Pin(t.Context()); err == nil {
			releases = append(releases, release)
		}
		return len(releases) == maxConnections
	})
	if _, err := client.Summary(t.Context()); err == nil || !strings.Contains(err.Error(), "other commands") {
		t.Fatalf("got %v", err)
	}
	releases[0]()
	eventually(t, "a connection is free", func() bool {
		_, err := client.Summary(t.Context())
		return err == nil
	})
}

func TestCancelledCallReturns(t *testing.T) {
	_, client := startBeacon(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := client.feed(ctx, &Feed{Follow: true, Visit: func(*engine.Event) error { cancel(); return nil }}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
