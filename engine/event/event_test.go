package event

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

var alice, bob = qmail.Mailbox{Serial: 1}, qmail.Mailbox{Denomination: -8, Serial: 2}

// samples has an event of each kind, with each form that its fields can take.
func samples() []Event {
	state := State{Running: time.Hour, Newest: 900, BlocksAt: 800, LastChange: 7}
	state.View = View{Horizon: 700, Reset: 5, Retention: Retention{Value: time.Minute}}
	blocks := []Block{{Sender: alice}, {Sender: alice, To: &bob}}
	events := []Event{
		{Kind: Publication, Record: qmail.SampleRecord(qmail.GUID{1}, alice, 0), FileTime: time.Unix(1, 2), Deliveries: []Delivery{
			{Mailbox: alice, Version: 1},
			{Mailbox: bob, Version: 2, Replaces: true},
			{Mailbox: bob, Version: 300, Replaces: true, AckedBy: []qmail.Device{0, 255}},
		}},
		{Kind: Ack, Mailbox: bob, Device: 7, Acks: []AckedTell{{qmail.Ack{GUID: qmail.GUID{1}, Version: 2}, 8192}}},
		{Kind: Retirement, Mailbox: bob, Device: 7},
		{Kind: Purge, Mailbox: bob, ContinuesPurge: true, PurgesUpTo: 9000, Purged: []PurgedTell{{qmail.GUID{1}, 8192}}},
		{Kind: Blocking, Blocks: blocks},
		{Kind: Unblocking, Blocks: blocks},
		{Kind: BlocksRestated, blocksAt: 800, restated: newBlockEdit(removesBlocks, blocks)},
	}
	for _, kind := range []Kind{Clock, Expiry, Reset, RetentionChange} {
		events = append(events, state.Event(kind, time.Time{}))
	}
	for i := range events {
		events[i].Time = time.UnixMilli(1e12)
	}
	return events
}

func TestEachKindOfEventIsDecodedAsItWasEncoded(t *testing.T) {
	var got Event // It is reused, as in a scan.
	for _, want := range samples() {
		encoded := want.Append(nil)
		want.Size = uint32(len(encoded))
		if err := got.UnmarshalBinary(encoded); err != nil {
			t.Fatal(err)
		}
		if fmt.Sprint(got) != fmt.Sprint(want) || !bytes.Equal(got.Append(nil), encoded) {
			t.Errorf("decoded %+v, want %+v", got, want)
		}
	}
}

func TestMalformedEventIsRefusedWithWhatIsWrong(t *testing.T) {
	retirement := (&Event{Kind: Retirement, Mailbox: bob}).Append(nil)
	for words, encoded := range map[string][]byte{
		"kind 99 is unknown": {99, 0, 0},
		"cut short":          retirement[:len(retirement)-1],
		"2 bytes are left over after a retirement": append(bytes.Clone(retirement), 0, 0),
	} {
		err := new(Event).UnmarshalBinary(encoded)
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%x gives the error %v, want one with %q", encoded, err, words)
		}
	}
}

func BenchmarkDecodePublication(b *testing.B) {
	for _, recipients := range []int{1, 10, 255} {
		b.Run(fmt.Sprint("recipients=", recipients), func(b *testing.B) {
			ev := Event{Kind: Publication, Record: qmail.SampleRecord(qmail.GUID{1}, alice, 0), Deliveries: make([]Delivery, recipients)}
			encoded := ev.Append(nil)
			for b.Loop() {
				if err := ev.UnmarshalBinary(encoded); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
