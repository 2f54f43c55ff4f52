package wire

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

func payloadOf(t *testing.T, call Call, reply []byte) []byte {
	t.Helper()
	got, err := call.Open(reply[:HeaderSize], bytes.Clone(reply[HeaderSize:]))
	if err != nil || got.Status != StatusOK || !got.Signed {
		t.Fatalf("status %d, %v", got.Status, err)
	}
	return got.Payload
}

func pageOf(count int, r qmail.Record) Page {
	page := Page{Total: count}
	for i := range count {
		page.Next = qmail.Cursor{1, byte(i >> 8), byte(i)}
		page.Entries = append(page.Entries, Entry{page.Next, qmail.Version(i + 1), time.UnixMilli(1700000000123), i%2 == 0, r})
	}
	return page
}

func largestRecord() qmail.Record {
	r := make(qmail.Record, qmail.MaxRecordSize)
	copy(r[51:], []byte{1, 246, 16, 0x0F, 0x60})
	r[29] = 25
	return r
}

func TestGroup22ReplyNeverSharesKeystreamWithItsRequest(t *testing.T) {
	request, call := alice.AppendWait(nil, Wait{})
	r, want := opened(t, beacon, request), pageOf(3, record)
	want.Total, want.CursorExpired = 9, true
	resumed := r.Resume()
	reply := r.AppendPage(nil, &want, 0)
	if !bytes.Equal(reply, resumed.AppendPage(nil, &want, 0)) || !bytes.Equal(reply, r.AppendPage([]byte{1}, &want, 0)[1:]) {
		t.Fatal("a resumed or repeated reply differs from the first")
	}
	gap, body := len(request)-HeaderSize-2, reply[HeaderSize:len(reply)-2]
	if !bytes.Equal(body[:gap], make([]byte, gap)) {
		t.Errorf("the gap is %x", body[:gap])
	}
	payload := payloadOf(t, call, reply)
	if !bytes.Equal(payload, crypt(request, alice.AN, 0, body)[gap:]) {
		t.Error("decrypting from the first block and dropping the gap gives another payload")
	}
	var got Page
	if err := ParsePage(payload, qmail.Cursor{}, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestLegacyReplyRestartsOrContinuesTheCounter(t *testing.T) {
	for continued, firstBlock := range map[bool]byte{false: 0, true: 4} {
		caller := alice
		caller.ContinueLegacyCounter = continued
		request, call := caller.AppendPeek(nil, 0)
		want := List{Records: []qmail.Record{record, record}, LeftOut: 3}
		reply := opened(t, Server{RAIDA: 11, ContinueLegacyCounter: continued}, request).AppendList(nil, want, 0)
		payload := payloadOf(t, call, reply)
		if !bytes.Equal(payload, crypt(request, alice.AN, firstBlock, reply[HeaderSize:len(reply)-2])) {
			t.Errorf("the reply does not start at block %d", firstBlock)
		}
		var got List
		if err := ParseList(payload, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestListStopsBeforeItsCountOrSizeOverflows(t *testing.T) {
	for _, c := range []struct {
		record               qmail.Record
		held, listed, unseen int
	}{{record, 256, 255, 1}, {record, 70000, 255, 65535}, {largestRecord(), 255, 218, 37}} {
		request, call := alice.AppendPeek(nil, 0)
		reply := opened(t, beacon, request).AppendList(nil, List{Records: slices.Repeat([]qmail.Record{c.record}, c.held)}, 0)
		var got List
		if err := ParseList(payloadOf(t, call, reply), &got); err != nil || len(got.Records) != c.listed || got.LeftOut != c.unseen {
			t.Errorf("of %d, it lists %d and leaves out %d: %v", c.held, len(got.Records), got.LeftOut, err)
		}
	}
}

func TestPageCutBySizeIsTruncatedAtItsLastEntry(t *testing.T) {
	request, call := alice.AppendWait(nil, Wait{})
	page := pageOf(300, largestRecord())
	var got Page
	err := ParsePage(payloadOf(t, call, opened(t, beacon, request).AppendPage(nil, &page, 0)), qmail.Cursor{}, &got)
	if err != nil || len(got.Entries) != 216 || got.Total != 300 || got.Next != page.Entries[215].Cursor {
		t.Errorf("%d of %d entries, next %s: %v", len(got.Entries), got.Total, got.Next, err)
	}
}

func TestInfoComesBackAndMayGrow(t *testing.T) {
	want := Info{AllCommands, time.UnixMilli(1700000000123), 1, 2, qmail.Cursor{3}, 4 * time.Second, 5 * time.Second, 6, 7, 8, 9, 10, 11 * time.Second, 12}
	request, call := alice.AppendBeaconStatus(nil)
	payload := payloadOf(t, call, opened(t, beacon, request).AppendInfo(nil, &want, 0))
	if got, err := ParseInfo(append(payload, 1, 2, 3)); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := ParseInfo(payload[:59]); !errors.Is(err, ErrReply) {
		t.Errorf("59 bytes gave %v", err)
	}
}

func TestAckReplyHasOneKnownResultForEachEntry(t *testing.T) {
	want := []qmail.AckResult{qmail.OtherVersion, qmail.Acked}
	request, call := alice.AppendAck(nil, qmail.Ack{}, qmail.Ack{})
	payload := payloadOf(t, call, opened(t, beacon, request).AppendAckResults(nil, want, 0))
	if got, err := ParseAckResults(payload, 2, nil); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range [][]byte{nil, {0, 1, 0, 0, 0}, {0, 1, 0, 0, 0, 0}, {0, 2, 0, 0, 0, 3}, {0, 2, 0, 0, 0, 0, 0}} {
		if _, err := ParseAckResults(bad, 2, nil); !errors.Is(err, ErrReply) {
			t.Errorf("%x gave %v", bad, err)
		}
	}
}

func TestLyingReplyIsAnError(t *testing.T) {
	from := qmail.Cursor{1, 9}
	request, call := alice.AppendWait(nil, Wait{Cursor: from})
	page := pageOf(2, record)
	good := opened(t, beacon, request).AppendPage(nil, &page, 0)
	read := func(reply []byte) error {
		got, err := call.Open(reply[:HeaderSize], reply[HeaderSize:])
		if err != nil {
			return err
		}
		return ParsePage(got.Payload, from, new(Page))
	}
	if err := read(bytes.Clone(good)); err != nil {
		t.Fatal(err)
	}
	const at = HeaderSize + 72 // Past the gap.
	for what, offset := range map[string]int{
		"RAIDA": 0, "status": 2, "group": 3, "echo": 7, "size": 11, "signature": 31, "terminator": len(good) - 1,
		"truncated": at, "count": at + 3, "total": at + 7, "next cursor": at + 8, "record length": at + 24 + 31,
		"manifest version": at + 24 + 32 + 51,
	} {
		reply := bytes.Clone(good)
		reply[offset] ^= 1
		if err := read(reply); !errors.Is(err, ErrReply) {
			t.Errorf("a wrong %s gave %v", what, err)
		}
	}
	for what, lie := range map[string]Page{
		"cursor moved with no entry": {Next: qmail.Cursor{2}},
		"more, but no entry":         {Next: from, Total: 1},
		"entry at the cursor":        {Entries: []Entry{{Cursor: from, Record: record}}},
		"entry without a cursor":     {Entries: []Entry{{Record: record}}},
	} {
		if err := read(opened(t, beacon, request).AppendPage(nil, &lie, 0)); !errors.Is(err, ErrReply) {
			t.Errorf("%s gave %v", what, err)
		}
	}
}

func TestPayloadMustBeConsumedExactly(t *testing.T) {
	request, call := alice.AppendWait(nil, Wait{})
	page := pageOf(2, record)
	entries := payloadOf(t, call, opened(t, beacon, request).AppendPage(nil, &page, 0))
	for name, c := range map[string]struct {
		payload []byte
		parse   func([]byte) error
	}{
		"page": {entries, func(b []byte) error { return ParsePage(b, qmail.Cursor{}, new(Page)) }},
		"list": {append([]byte{1, 7: 0}, record...), func(b []byte) error { return ParseList(b, new(List)) }},
	} {
		for size := range len(c.payload) + 2 {
			if err := c.parse(append(c.payload, 0)[:size:size]); (err == nil) != (size == len(c.payload)) {
				t.Errorf("%s of %d bytes instead of %d: %v", name, size, len(c.payload), err)
			}
		}
	}
}

func TestTimeSpentSaturates(t *testing.T) {
	request, _ := alice.AppendEcho(nil)
	if got := be.Uint32(opened(t, beacon, request).AppendStatus(nil, StatusOK, 100*time.Hour)[12:]); got != 1<<32-1 {
		t.Errorf("100 hours went as %d microseconds", got)
	}
}

func TestOnlyEarlyRefusalsMayBeUnsigned(t *testing.T) {
	request, call := alice.AppendTellEnvelope(nil, record, qmail.EnvelopeTo(bob))
	unopened, _ := beacon.ParseHeader(request)
	for status, believed := range map[Status]bool{5: true, 37: true, 252: true, 250: false, 18: false, 200: false, 236: false} {
		if got, err := call.Open(unopened.AppendStatus(nil, status, 0), nil); (err == nil) != believed || got.Signed {
			t.Errorf("unsigned %d gave %+v, %v", status, got, err)
		}
		if got, err := call.Open(opened(t, beacon, request).AppendStatus(nil, status, 0), nil); err != nil || !got.Signed {
			t.Errorf("signed %d gave %+v, %v", status, got, err)
		}
	}
}

func TestGUIDThatLooksLikeAFooterHidesNothingInAList(t *testing.T) {
	old := make(qmail.Record, qmail.RecordHeaderSize)
	withFooter := slices.Concat(old, qmail.Record{0x50, 0x10, 17: 0})
	lookalike := qmail.SampleRecord(qmail.GUID{0x50, 0x10}, alice.Mailbox, 0)
	for _, want := range [][]qmail.Record{
		{old, lookalike}, {withFooter, lookalike}, {old, lookalike, withFooter, withFooter, old, lookalike, record},
		slices.Repeat([]qmail.Record{withFooter}, MaxListRecords),
	} {
		payload := append([]byte{byte(len(want)), 7: 0}, slices.Concat(want...)...)
		var got List
		if err := ParseList(payload, &got); err != nil || !reflect.DeepEqual(got.Records, want) {
			t.Errorf("a list of %d came back as %v, %v", len(want), got.Records, err)
		}
		if err := ParseList(append(payload, 0), &got); !errors.Is(err, ErrReply) {
			t.Errorf("a list of %d and a stray byte gave %v", len(want), err)
		}
	}
}

func TestUnsignedHeaderRefusalCountsWithOrWithoutTheEcho(t *testing.T) {
	request, call := alice.AppendBeaconStatus(nil)
	request[30], request[31], call.exchange.nonce[6], call.exchange.nonce[7] = 7, 7, 7, 7
	r, _ := beacon.ParseHeader(request)
	for status, believed := range map[Status]bool{3: true, 5: true, 6: true, 254: true, 250: false, 200: false, 167: false, 236: false} {
		for echo, plausible := range map[byte]bool{7: true, 0: true, 8: false} {
			reply := r.AppendStatus(nil, status, 0)
			reply[3], reply[6], reply[7] = 0, echo, echo
			got, err := call.Open(reply, nil)
			if want := believed && plausible; (err == nil) != want || want && (got.Status != status || got.Signed) {
				t.Errorf("status %d with the echo %d gave %+v, %v", status, echo, got, err)
			}
		}
	}
}
