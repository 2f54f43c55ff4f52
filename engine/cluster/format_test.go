package cluster

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// The release 057a0b0 wrote firstFormat, so never write it anew. A store with one Tell and three mailboxes founded
// a cluster, took two more Tells and an ack, and was stopped; that is the folder "member". Another node then took two
// Tells, added the mailbox 4, gave 1 a new key and removed 3. streams.json is what NATS held in the end.
const firstFormat = "testdata/journal-format-1"

// savedStream is a stream's settings and messages.
type savedStream struct {
	Config   jetstream.StreamConfig
	Messages []struct {
		Sequence uint64
		Subject  string
		Data     []byte
	}
}

func (s savedStream) restore(t *testing.T, js jetstream.JetStream) {
	_, err := js.CreateStream(t.Context(), s.Config)
	must(t, err)
	t.Cleanup(func() { must(t, js.DeleteStream(context.Background(), s.Config.Name)) })
	var last uint64
	for _, m := range s.Messages {
		// Only the bucket has gaps, and there each copy of a message replaces the one before.
		for last < m.Sequence {
			ack, err := js.Publish(t.Context(), m.Subject, m.Data)
			must(t, err)
			last = ack.Sequence
		}
	}
}

// restoreFirstFormat makes the streams of the cluster "sample".
func restoreFirstFormat(t *testing.T, o Options) {
	text, err := os.ReadFile(filepath.Join(firstFormat, "streams.json"))
	must(t, err)
	var streams []savedStream
	must(t, json.Unmarshal(text, &streams))
	js := connect(t, o).js()
	for _, s := range streams {
		s.restore(t, js)
	}
}

func TestJournalOfTheReleaseOpensWithItsCursorsAcksAndKeys(t *testing.T) {
	o := named(t)
	o.Name = "sample"
	restoreFirstFormat(t, o)
	behind := t.TempDir()
	must(t, os.CopyFS(behind, os.DirFS(filepath.Join(firstFormat, "member"))))

	wantTells := []string{ // The GUID, the cursor, and the devices that have acked.
		"5aa4e94c66fdc7c94dc0cc710eedf2f0 010b788b805cb13f0000000000006079 []",
		"dfd9cf4da706f2be9b1c8baa3f25d3c3 010b3adcfe0c42cc000000000000a27b [7]",
		"ef7bf7fd35bbf03183925ed3a040c203 010b3adcfe0c42cc000000000000a3f9 []",
		"8a49a9b3d21546c65a8355f0929919d8 010b9a45363c8b47000000000000c5ce []",
		"83bf096bc132197aa154d52aa3aa2d31 010b9a45363c8b47000000000000c74c []",
	}
	wantKeys := map[qmail.Mailbox]*qmail.AN{
		{Serial: 1}: parseAN(t, "cd141c4a6a79eb56c21f9922944f06d1"),
		{Serial: 2}: parseAN(t, "5b6eb8048a1e71fd29c7f1235e12d2f1"),
		{Serial: 3}: nil,
		{Serial: 4}: parseAN(t, "cbaf51fa2ea2e2aab37b88f522365db8"),
	}
	nodes := []*node{join(t, o, behind), join(t, o, t.TempDir())}
	for _, n := range nodes {
		var tells []string
		for _, held := range enginetest.Held(t, n.Engine, bob) {
			tells = append(tells, fmt.Sprintf("%v %v %d", held.Record.GUID(), held.Cursor, held.AckedBy))
		}
		if !slices.Equal(tells, wantTells) {
			t.Errorf("a node holds %q, want %q", tells, wantTells)
		}
		for mailbox, an := range wantKeys {
			must(t, n.hasKey(mailbox, an))
		}
	}
	for _, n := range nodes {
		send(t, n.Engine)
	}
}

func parseAN(t *testing.T, text string) *qmail.AN {
	an, err := hex.DecodeString(text)
	must(t, err)
	return new(qmail.AN(an))
}
