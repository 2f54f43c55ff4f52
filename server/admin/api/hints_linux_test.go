package api

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// event is a server-sent one. Its data is empty if it only moves the id.
type event struct{ id, name, data string }

func (r reply) nextEvent() (e event) {
	r.t.Helper()
	for {
		line, err := r.body.ReadString('\n')
		must(r.t, err)
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		switch field {
		case "id":
			e.id = value
		case "event":
			e.name = value
		case "data":
			e.data = value
		case "":
			if e != (event{}) {
				return e
			}
		}
	}
}

// nextWithData skips those that only move the id.
func (r reply) nextWithData() event {
	r.t.Helper()
	for {
		if e := r.nextEvent(); e.data != "" {
			return e
		}
	}
}

func (r reply) wantHint(m qmail.Mailbox) (id string) {
	r.t.Helper()
	got := r.nextWithData()
	if want := (event{id: got.id, data: fmt.Sprintf(`{"mailboxes":["%s"]}`, m)}); got != want || got.id == "" {
		r.t.Fatalf("got %+v, want %+v", got, want)
	}
	return got.id
}

func (b *testBeacon) hintsAfter(id string) reply {
	return b.open(b.operator, get, "/hints", "", "Last-Event-ID", id)
}

func TestHintsStartNowAndResumeJustAfterAnyOfTheirIDs(t *testing.T) {
	b := startBeacon(t)
	b.send(alice, alice, 300) // Several segments.
	hints := b.hintsAfter("")
	start := hints.nextEvent()
	b.send(alice, bob, 1)
	afterBob := hints.wantHint(bob)
	_, err := b.engine.Block(engine.Block{Sender: carol})
	must(t, err)
	afterBlock := hints.nextEvent()
	if afterBlock.data != "" || afterBlock.id == afterBob {
		t.Fatalf("a block gave %+v", afterBlock)
	}
	b.send(alice, carol, 1)
	hints.wantHint(carol)

	b.hintsAfter(start.id).wantHint(bob)
	b.hintsAfter(afterBob).wantHint(carol)
	b.hintsAfter(afterBlock.id).wantHint(carol)
	if r := b.hintsAfter(afterBob[1:]); r.status != http.StatusBadRequest {
		t.Errorf("a cut id got the status %d", r.status)
	}
}

func TestHintsSayEveryGapAndGoOn(t *testing.T) {
	for cause, makeGap := range map[string]func(*testing.T, *testBeacon) (id string){
		"not in this log's history": func(t *testing.T, _ *testBeacon) string {
			return startBeacon(t).hintsAfter("").nextEvent().id
		},
		"trimmed": func(t *testing.T, b *testBeacon) string {
			id := b.hintsAfter("").nextEvent().id
			b.send(alice, alice, 200)
			b.send(alice, alice, 200)
			must(t, b.engine.SetRetention(time.Millisecond))
			eventually(t, "the log is trimmed", func() bool {
				must(t, b.engine.Upkeep())
				return b.engine.Stats().SegmentsRemoved > 0 && b.engine.Stats().Tells == 0
			})
			return id
		},
		"damaged": func(t *testing.T, b *testBeacon) string {
			id := b.hintsAfter("").nextEvent().id
			locker := b.send(alice, alice, 1)[0].Record.Locker()
			segments, err := filepath.Glob(filepath.Join(b.dir, "log", "*.seg"))
			must(t, err)
			contents, err := os.ReadFile(segments[0])
			must(t, err)
			file, err := os.OpenFile(segments[0], os.O_WRONLY, 0)
			must(t, err)
			defer file.Close()
			_, err = file.WriteAt([]byte("rotten"), int64(strings.Index(string(contents), string(locker[:]))))
			must(t, err)
			return id
		},
	} {
		t.Run(cause, func(t *testing.T) {
			b := startBeacon(t)
			hints := b.hintsAfter(makeGap(t, b))
			gap := hints.nextWithData()
			if gap.name != "gap" || !strings.Contains(gap.data, cause) {
				t.Fatalf("got %+v", gap)
			}
			b.send(alice, bob, 1)
			hints.wantHint(bob)
		})
	}
}

func TestGatewayThatPausesHoldsUpNoTellAndMissesNone(t *testing.T) {
	b := startBeacon(t)
	hints := b.hintsAfter("")
	const tells = 20_000
	sent := b.newTells(alice, bob, tells)
	for i := range sent {
		sent[i].Mailbox = qmail.Mailbox{Serial: qmail.Serial(i)}
	}
	_, err := b.socket.Import(t.Context(), sent, false)
	must(t, err)
	for _, tell := range sent {
		hints.wantHint(tell.Mailbox)
	}
}

func TestHintsSayThatTheBeaconStops(t *testing.T) {
	b := startBeacon(t)
	hints := b.hintsAfter("")
	b.api.Close()
	if got := hints.nextWithData(); got.name != "end" || !strings.Contains(got.data, "stopping") {
		t.Errorf("got %+v", got)
	}
}
