package journal_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/log"
)

func sampleEntry() journal.Entry {
	return journal.Entry{Piece: piece(0x100, "abc"), Facts: journal.Facts{Format: journal.FirstFormat}, Kind: journal.Written, Seq: 7, Writer: 0x21, Previous: journal.Hash{0xaa, 15: 0xbb}}
}

func TestEntryHasTheBytesThatEveryVersionReads(t *testing.T) {
	want, err := hex.DecodeString("01" + "02" + "0000000000000007" + "0000000000000021" + "0000000000000100" + "0000000000000103" +
		"aa0000000000000000000000000000bb" + "616263")
	must(t, err)
	sum := sha256.Sum256(want)
	want = append(want, sum[:16]...)

	e := sampleEntry()
	equal(t, "the bytes", hex.EncodeToString(e.Encode()), hex.EncodeToString(want))
	equal(t, "the hash", e.Hash, journal.Hash(sum[:16]))
	decoded, err := journal.Decode(journal.Message{Seq: 7, Data: want})
	must(t, err)
	equal(t, "the decoded entry", fmt.Sprint(decoded), fmt.Sprint(e))
}

func TestEntryOfTheCurrentFormatHasItsFactsBeforeItsBody(t *testing.T) {
	e := sampleEntry()
	e.Facts = journal.Facts{Format: journal.CurrentFormat, Keys: journal.KeyState{Revision: 300, Mailboxes: 2, Refills: 1}, MembersAt: 5}
	list := e
	list.Piece = log.Piece{Start: 0x100, End: 0x100}
	list.MembersAt = list.Seq
	list.Members = []string{"a", "bc"}

	for contents, e := range map[string]journal.Entry{"ac02020105" + "00" + "616263": e, "ac02020107" + "02" + "0161" + "026263": list} {
		data := e.Encode()
		equal(t, "the format", data[0], 2)
		equal(t, "the contents", hex.EncodeToString(data[50:len(data)-len(e.Hash)]), contents)
		decoded, err := journal.Decode(journal.Message{Seq: e.Seq, Data: data})
		must(t, err)
		equal(t, "the decoded entry", fmt.Sprint(decoded), fmt.Sprint(e))
	}
}

func TestEntriesAreCompressed(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
		text := strings.Repeat("a Tell with much padding        ", 1000)
		active.commit(text)
		if size := len(c.message(c.last()).Data); size > len(text)/10 {
			t.Fatalf("%d bytes that repeat themselves take %d", len(text), size)
		}
		c.wantLogs(text)
	})
}

func TestEntryThatIsCutOrHasAFlippedBitIsRefused(t *testing.T) {
	e := sampleEntry()
	whole := e.Encode()
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		for _, data := range [][]byte{whole[:i], flipped} {
			_, err := journal.Decode(journal.Message{Seq: e.Seq, Data: data})
			wantErrText(t, err, "place 7 of the journal: an entry is garbled")
		}
	}
}

func TestEntryThatMakesNoSenseIsRefusedDespiteItsHash(t *testing.T) {
	for name, spoil := range map[string]func(*journal.Entry){
		"another sequence":        func(e *journal.Entry) { e.Seq++ },
		"no kind":                 func(e *journal.Entry) { e.Kind = 0 },
		"an unknown kind":         func(e *journal.Entry) { e.Kind = journal.Resigned + 1 },
		"an end before its start": func(e *journal.Entry) { e.End = e.Start - 1 },
		"a body without offsets":  func(e *journal.Entry) { e.End = e.Start },
		"offsets without a body":  func(e *journal.Entry) { e.Data = nil },
	} {
		t.Run(name, func(t *testing.T) {
			e := sampleEntry()
			spoil(&e)
			_, err := journal.Decode(journal.Message{Seq: 7, Data: e.Encode()})
			wantErrText(t, err, "garbled")
		})
	}
}

func TestEntryOfANewerFormatAsksForAnUpgrade(t *testing.T) {
	_, err := journal.Decode(journal.Message{Seq: 1, Data: []byte{byte(journal.CurrentFormat + 1)}})
	wantErrText(t, err, "upgrade this node")
}

func TestEachEntryNamesTheHashAndTheEndOfTheOneBefore(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
		active.commit("one", "two")
		time.Sleep(2 * time.Second)
		active.commit("three")
		for seq := journal.Seq(2); seq <= c.last(); seq++ {
			before, e := c.entry(seq-1), c.entry(seq)
			equal(t, "the previous hash", e.Previous, before.Hash)
			equal(t, "the start", e.Start, before.End)
		}
	})
}

func TestStandbyStopsAtAnEntryThatDoesNotContinueTheChain(t *testing.T) {
	changed := func(change func(*journal.Entry)) func(journal.Entry) []byte {
		return func(e journal.Entry) []byte {
			change(&e)
			return e.Encode()
		}
	}
	for name, test := range map[string]struct {
		spoil   func(journal.Entry) []byte
		trouble string
	}{
		"missing":      {func(journal.Entry) []byte { return nil }, "lacks an entry"},
		"garbled":      {func(e journal.Entry) []byte { return bytes.Replace(e.Encode(), []byte("two"), []byte("owt"), 1) }, "garbled"},
		"another hash": {changed(func(e *journal.Entry) { e.Previous[0]++ }), "chain of hashes is broken"},
		"a gap":        {changed(func(e *journal.Entry) { e.Piece = piece(e.Start+1, "two") }), "chain of hashes is broken"},
		"an overlap":   {changed(func(e *journal.Entry) { e.Piece = piece(e.Start-1, "two") }), "chain of hashes is broken"},
	} {
		t.Run(name, func(t *testing.T) {
			withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
				standby.link.Cut.Store(true)
				active.commit("one", "two")
				seq := c.last()
				active.commit("three")
				sound := c.entry(seq)
				c.replace(seq, test.spoil(sound))
				standby.link.Cut.Store(false)

				time.Sleep(2 * failover)
				equal(t, "the standby's log", standby.replica.text(), "one")
				wantErrText(t, standby.Status().Trouble, test.trouble)

				c.replace(seq, sound.Encode())
				c.wantLogs("onetwothree")
				must(t, standby.Status().Trouble)
			})
		})
	}
}

func TestFoundersLogMayHaveAGap(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.found(piece(0, "one"), piece(5, "two"))
		equal(t, "the log", c.join().replica.text(), "one..two")
	})
}
