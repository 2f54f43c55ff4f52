package journal_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

func TestNoteHasTheKeysThatEveryVersionReads(t *testing.T) {
	const text = `{"id":3,"name":"one","version":"v1","active":true,"in_touch":true,"stopped":true,` +
		`"fitness":1,"place":9,"end":8192,"quota":5,"retention":3600000000000}`
	note, ok := journal.ParseNote([]byte(text))
	equal(t, "it is a note", ok, true)
	encoded, err := json.Marshal(note)
	must(t, err)
	equal(t, "the note", string(encoded), text)

	for _, junk := range []string{"", "{", `{"id":0}`, `{"id":"3"}`} {
		if note, ok := journal.ParseNote([]byte(junk)); ok {
			t.Errorf("%q is taken for the note %+v", junk, note)
		}
	}
}

func TestNodeKnowsItsPeersUntilTheyFallSilent(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		active.commit("one")
		time.Sleep(time.Second)
		peers := standby.Status().Peers
		equal(t, "peers", len(peers), 1)
		equal(t, "the peer's name", peers[0].Name, "node0")
		equal(t, "the peer is active", peers[0].Active, true)
		equal(t, "the peer's end", peers[0].End, 3)

		active.link.Cut.Store(true)
		time.Sleep(2 * time.Second)
		equal(t, "peers after a silence", len(standby.Status().Peers), 0)
		_, heard := standby.Writer()
		equal(t, "the active node is heard", heard, false)
	})
}

func TestPeerWithAnotherQuotaIsReportedOnce(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, _ *node) {
		for range 3 {
			active.link.inbox.Note([]byte(`{"id":3,"name":"other","quota":5}`))
		}
		equal(t, "warnings", active.logged.count("another quota"), 1)
	})
}
