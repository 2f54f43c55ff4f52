package cluster

import (
	"testing"

	"github.com/beacon/beacon/qmail"
)

func TestNamesInNATSAreThoseThatEveryVersionUses(t *testing.T) {
	n := names{cluster: "raida11", id: "abc"}
	keys := bucket{names: n}
	for _, name := range []struct{ got, want string }{
		{n.stream(), "BEACON_raida11_abc"},
		{n.bucket(), "BEACON_raida11_abc"},
		{n.bucketStream(), "KV_BEACON_raida11_abc"},
		{n.entries(), "beacon.raida11.journal.abc"},
		{n.allEntries(), "beacon.raida11.journal.*"},
		{n.live(), "beacon.raida11.abc.live"},
		{n.notes(), "beacon.raida11.abc.notes"},
		{n.node(0x1f), "beacon.raida11.abc.node.000000000000001f"},
		{n.questions("node 1"), "beacon.raida11.abc.ask.db4eb995b23ea8eff049b0bd460bb9f4"},
		{n.tokens(), "$KV.BEACON_raida11_abc.tokens"},
		{keys.subjectOf(qmail.Mailbox{Denomination: 1, Serial: 0x2a}), "$KV.BEACON_raida11_abc.010000002a"},
	} {
		if name.got != name.want {
			t.Errorf("got %s, want %s", name.got, name.want)
		}
	}
}
