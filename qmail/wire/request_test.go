package wire

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/beacon/beacon/qmail"
)

var (
	beacon = Server{RAIDA: 11}
	alice  = Caller{RAIDA: 11, Mailbox: qmail.Mailbox{Serial: 1}, Device: 7, AN: qmail.AN{0xA1, 15: 0xA2}}
	bob    = qmail.Mailbox{Serial: 2}
	carol  = qmail.Mailbox{Denomination: -3, Serial: 3}
	record = qmail.SampleRecord(qmail.GUID{1}, alice.Mailbox, 1700000000)
)

func packetOf(packet []byte, _ Call) []byte { return packet }

// crypt applies the keystream of a request from a block on, without this package's help.
func crypt(request []byte, key qmail.AN, firstBlock byte, b []byte) []byte {
	block, _ := aes.NewCipher(key[:])
	out := make([]byte, len(b))
	cipher.NewCTR(block, slices.Concat(request[24:32], make([]byte, 7), []byte{firstBlock})).XORKeyStream(out, b)
	return out
}

func plainOf(request []byte) []byte {
	return crypt(request, alice.AN, 0, request[HeaderSize:len(request)-2])
}

// withPlain returns the request with another plain body.
func withPlain(request, plain []byte) []byte {
	changed := slices.Concat(request[:HeaderSize], crypt(request, alice.AN, 0, plain), []byte(terminator))
	be.PutUint16(changed[22:], uint16(len(plain)+2))
	return changed
}

func withByte(request []byte, at int, value byte) []byte {
	plain := plainOf(request)
	plain[at] = value
	return withPlain(request, plain)
}

func resized(request []byte, by int) []byte {
	plain := plainOf(request)
	return withPlain(request, append(plain, make([]byte, max(by, 0))...)[:len(plain)+by])
}

func opened(t testing.TB, s Server, request []byte) *Request {
	t.Helper()
	r, status := s.ParseHeader(request)
	if status == StatusOK {
		status = r.Open(bytes.Clone(request[HeaderSize:]), alice.AN)
	}
	if status != StatusOK {
		t.Fatalf("status %d", status)
	}
	return &r
}

// statusOf reads a request in a server's steps.
func statusOf(request []byte) Status {
	r, status := beacon.ParseHeader(request)
	if status == StatusOK {
		status = r.Open(bytes.Clone(request[HeaderSize:]), alice.AN)
	}
	if status != StatusOK || r.Command == CommandEcho {
		return status
	}
	_, status = r.Preamble()
	if status != StatusOK {
		return status
	}
	switch r.Command {
	case CommandTell:
		_, status = r.Tell()
	case CommandPing, CommandPeek:
		_, status = r.Since()
	case CommandWait:
		_, status = r.Wait()
	case CommandAck:
		_, status = r.Acks(nil)
	default:
		status = r.BeaconStatus()
	}
	return status
}

func TestHeaderIsCheckedInOrder(t *testing.T) {
	request := packetOf(alice.AppendBeaconStatus(nil))
	// Last check first: each fault is added to the others and must take precedence.
	for _, fault := range []struct{ at, value, want byte }{
		{16, 2, 27}, {16, 0, 34}, {7, 1, 7}, {5, 4, 6}, {3, 4, 4}, {4, 1, 5}, {2, 14, 3}, {1, 1, 2}, {0, 0, 255},
	} {
		request[fault.at] = fault.value
		if _, got := beacon.ParseHeader(request); got != Status(fault.want) {
			t.Errorf("byte %d = %d gave %d, want %d", fault.at, fault.value, got, fault.want)
		}
	}
	if _, got := (Server{RAIDA: 11, RefuseLegacy: true}).ParseHeader(packetOf(alice.AppendPeek(nil, 0))); got != StatusUnknownCommand {
		t.Errorf("Peek that is turned off gave %d", got)
	}
}

func TestEachBodyGetsItsStatus(t *testing.T) {
	echo, status := packetOf(alice.AppendEcho(nil)), packetOf(alice.AppendBeaconStatus(nil))
	tell, wait := packetOf(alice.AppendTellEnvelope(nil, record, qmail.EnvelopeTo(bob))), packetOf(alice.AppendWait(nil, Wait{}))
	plainEcho := slices.Concat(echo[:16], []byte{0}, echo[17:32], plainOf(echo), []byte(terminator))
	stranger := alice
	stranger.AN[0]++
	const atRecord = 128
	for want, requests := range map[Status]map[string][]byte{
		250: {
			"echo": echo, "plain echo": plainEcho, "empty echo": echo[:32], "tell": tell,
			"ping without since": resized(packetOf(alice.AppendPing(nil, 0)), -4),
			"other timestamp":    withByte(tell, 48+24, 1), "reserved byte": withByte(wait, 48+17, 0xFF),
		},
		36: {"no body": status[:32]},
		33: {"one byte": status[:33], "no terminator": append(bytes.Clone(status[:len(status)-1]), 0)},
		37: {"wrong key": packetOf(stranger.AppendBeaconStatus(nil))},
		7:  {"coin id": withByte(status, 25, 1)},
		40: {"denomination": withByte(status, 26, 7)},
		16: {
			"short challenge": resized(echo, -1), "long echo": resized(echo, 1),
			"short preamble": resized(status, -1), "long status": resized(status, 1),
			"peek without since": resized(packetOf(alice.AppendPeek(nil, 0)), -4),
			"long wait":          resized(wait, 1), "short ack": resized(packetOf(alice.AppendAck(nil, qmail.Ack{})), -1),
			"long tell": resized(tell, 1), "no record": resized(tell, -352), "routing M": withByte(tell, 48+30, 7),
		},
		198: {
			"wait flag": withByte(wait, 48+16, 4), "no acks": packetOf(alice.AppendAck(nil)),
			"no recipient": packetOf(alice.AppendTellEnvelope(nil, record, qmail.EnvelopeTo())), "other GUID": withByte(tell, 48, 9),
			"other sender": withByte(tell, atRecord+22, 9), "record M": withByte(tell, atRecord+29, 7),
			"manifest version": withByte(tell, atRecord+51, 0), "files": withByte(tell, atRecord+52, 3),
		},
	} {
		for what, request := range requests {
			if got := statusOf(request); got != want {
				t.Errorf("%s gave %d, want %d", what, got, want)
			}
		}
	}
}

func TestRequestsCarryTheirFields(t *testing.T) {
	wait := Wait{Cursor: qmail.Cursor{1, 15: 2}, HideAcked: true, MaxHold: 90 * time.Second, MaxRecords: 5}
	r := opened(t, beacon, packetOf(alice.AppendWait([]byte("earlier"), wait))[len("earlier"):])
	if got, _ := r.Wait(); got != wait {
		t.Errorf("wait is %+v", got)
	}
	if got, _ := r.Preamble(); got != (Preamble{alice.Mailbox, alice.Device, alice.AN}) || r.KeyCoin != alice.Mailbox {
		t.Errorf("preamble is %+v", got)
	}
	if got, _ := opened(t, beacon, packetOf(alice.AppendWait(nil, Wait{MaxHold: time.Millisecond}))).Wait(); got.MaxHold != time.Second || got.MaxRecords != MaxPageEntries {
		t.Errorf("a short hold and no limit became %+v", got)
	}
	acks := []qmail.Ack{{GUID: qmail.GUID{1}, Version: 2}, {GUID: qmail.GUID{3}, Version: 1 << 31}}
	if got, _ := opened(t, beacon, packetOf(alice.AppendAck(nil, acks...))).Acks(nil); !slices.Equal(got, acks) {
		t.Errorf("acks are %v", got)
	}
	if got, _ := opened(t, beacon, packetOf(alice.AppendPing(nil, 77))).Since(); got != 77 {
		t.Errorf("since is %d", got)
	}
	tell, _ := opened(t, beacon, packetOf(alice.AppendTellEnvelope(nil, record, qmail.EnvelopeTo(bob, carol)))).Tell()
	if !bytes.Equal(tell.Record, record) || tell.Recipients() != 2 || tell.Recipient(0) != bob || tell.Recipient(1) != carol {
		t.Errorf("the Tell is %v", tell)
	}
}

func TestForwardedTellKeepsTheSendersBytesForOneAddress(t *testing.T) {
	request := packetOf(alice.AppendTellEnvelope(nil, record, qmail.EnvelopeTo(bob, carol)))
	for _, at := range []int{16, 48 + 31, 96 + 8, 128 + 8} { // The session id and the three fee lockers.
		request = withByte(request, at, byte(at))
	}
	r := opened(t, beacon, request)
	tell, _ := r.Tell()
	forwarded, plain := packetOf(tell.AppendForward(nil, 1)), plainOf(request)

	plain[48+29] = 1
	if got := plainOf(forwarded); statusOf(forwarded) != StatusOK || !bytes.Equal(got[16:], slices.Concat(plain[16:96], plain[128:])) {
		t.Errorf("the forwarded body is %x", got)
	}
	if bytes.Equal(forwarded[24:32], request[24:32]) || bytes.Equal(plainOf(forwarded)[:16], plain[:16]) {
		t.Error("the nonce or the challenge was used again")
	}
}

func TestParkedPollRemembersLittle(t *testing.T) {
	if size := unsafe.Sizeof(Exchange{}); size > 48 {
		t.Errorf("an Exchange takes %d bytes", size)
	}
}

func TestNoValuePrintsItsKey(t *testing.T) {
	request, call := alice.AppendTellEnvelope(nil, record, qmail.EnvelopeTo(bob))
	r := opened(t, beacon, request)
	tell, _ := r.Tell()
	preamble, _ := r.Preamble()
	text := fmt.Sprintf("%+v", []any{alice, call, &call, r, *r, r.Exchange, tell, &tell, preamble})
	if strings.Contains(text, "161") {
		t.Errorf("the AN's first byte is in %s", text)
	}
}

func BenchmarkServeTell(b *testing.B) {
	request := packetOf(alice.AppendTellEnvelope(nil, record, qmail.EnvelopeTo(bob)))
	var body, out []byte
	b.ReportAllocs()
	for b.Loop() {
		body = append(body[:0], request[HeaderSize:]...)
		r, _ := beacon.ParseHeader(request)
		r.Open(body, alice.AN)
		_, status := r.Tell()
		out = r.AppendStatus(out[:0], status, 0)
	}
}

func TestEnvelopeGivesEachAddressItsKindAndFeeLocker(t *testing.T) {
	shared, own := qmail.Locker{1, 15: 2}, qmail.Locker{3, 15: 4}
	recipients := []qmail.Recipient{
		{Mailbox: qmail.Mailbox{Serial: 1}},
		{Mailbox: qmail.Mailbox{Serial: 2}, Kind: qmail.CC, FeeLocker: own},
		{Mailbox: qmail.Mailbox{Serial: 3}, Kind: qmail.BCC},
	}
	for fee, inHeader := range map[qmail.Locker]qmail.Locker{shared: shared, {}: own} {
		request, _ := alice.AppendTellEnvelope(nil, record, qmail.Envelope{Recipients: recipients, FeeLocker: fee})
		r := opened(t, beacon, request)
		if _, status := r.Tell(); status != StatusOK || qmail.Locker(r.plain[48+31:]) != inHeader {
			t.Fatalf("status %d, routing header %x", status, r.plain[48:96])
		}
		for i, locker := range []qmail.Locker{fee, own, fee} {
			want := append(append([]byte{byte(i), 0, 6, 0, 0, 0, 0, byte(i + 1)}, locker[:]...), make([]byte, 8)...)
			if got := r.plain[96+32*i:][:32]; !bytes.Equal(got, want) {
				t.Errorf("address %d is %x, want %x", i, got, want)
			}
		}
	}
}
