package wire

import (
	"encoding/hex"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

var update = flag.Bool("update", false, "rewrite the examples in docs/protocol.md")

const protocolPage = "../../docs/protocol.md"

func readProtocolPage(t *testing.T) string {
	page, err := os.ReadFile(protocolPage)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

func TestProtocolPageListsEveryStatusWithItsRetryAdvice(t *testing.T) {
	page := readProtocolPage(t)
	for status, w := range words {
		row := regexp.MustCompile(fmt.Sprintf("(?m)^\\| %d \\| (?:`%s` )?\\|.*\\| (.*) \\|$", status, w.name)).FindStringSubmatch(page)
		if w.meaning != "" && (row == nil || strings.HasPrefix(row[1], "Yes") != Status(status).Retryable()) {
			t.Errorf("the row of status %d is %q", status, row)
		}
	}
}

func TestProtocolPageExamplesAreWhatTheCodecWrites(t *testing.T) {
	page := readProtocolPage(t)
	for i, e := range examples() {
		heading := "### " + CommandOf(e.request).String() + " example\n"
		block := regexp.MustCompile(heading + "[^#]*?```text\n((?s).*?)```").FindStringSubmatchIndex(page)
		if block == nil {
			t.Fatalf("there is no block under %q", heading)
		}
		want := e.render(t, byte(i))
		if *update {
			page = page[:block[2]] + want + page[block[3]:]
		} else if page[block[2]:block[3]] != want {
			t.Errorf("go test -update would rewrite %sto\n%s", heading, want)
		}
	}
	if *update {
		if err := os.WriteFile(protocolPage, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

type example struct {
	request []byte
	answer  func(*Request) []byte
}

var exampleCaller = Caller{RAIDA: 11, Mailbox: qmail.Mailbox{Serial: 13310}, Device: 7, AN: qmail.AN(unhex("a0a1a2a3a4a5a6a7a8a9aaabacadaeaf"))}

func unhex(text string) []byte {
	b, _ := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	return b
}

func examples() []example {
	const spent = 100 * time.Microsecond
	c, now := &exampleCaller, time.Unix(1700000000, 0)
	record := qmail.Record(unhex(strings.Repeat("11", 16) + "0006 00000033fe 07 6553f100 00 01" + strings.Repeat("cc", 16) +
		"00000400 02 01 01 10 0010 0000000000000000" + strings.Repeat("55", 32) + strings.Repeat("ff", 16)))
	cursor := qmail.Cursor(unhex("01 0b 777777777777 0000000000000040"))
	info := Info{AllCommands, now, 1, 1, cursor, 15 * time.Minute, 0, 0, 32, MaxPageEntries, MaxAcks, MaxReplySize, 30 * 24 * time.Hour, 100000}
	page := Page{Entries: []Entry{{cursor, 1, now, false, record}}}
	status := func(s Status) func(*Request) []byte {
		return func(r *Request) []byte { return r.AppendStatus(nil, s, spent) }
	}
	return []example{
		{packetOf(c.AppendEcho(nil)), status(StatusOK)},
		{packetOf(c.AppendTellEnvelope(nil, record, qmail.EnvelopeTo(c.Mailbox))), status(StatusOK)},
		{packetOf(c.AppendPeek(nil, 1700000000)), func(r *Request) []byte { return r.AppendList(nil, List{Records: []qmail.Record{record}}, spent) }},
		{packetOf(c.AppendPing(nil, 1700000001)), status(StatusHoldEnded)},
		{packetOf(c.AppendBeaconStatus(nil)), func(r *Request) []byte { return r.AppendInfo(nil, &info, spent) }},
		{packetOf(c.AppendWait(nil, Wait{HideAcked: true, MaxHold: 5 * time.Minute})), func(r *Request) []byte { return r.AppendPage(nil, &page, spent) }},
		{packetOf(c.AppendAck(nil, qmail.Ack{GUID: record.GUID(), Version: 1})), func(r *Request) []byte {
			return r.AppendAckResults(nil, []qmail.AckResult{qmail.Acked}, spent)
		}},
	}
}

// render gives the request a fixed nonce and challenge, has it answered, and prints both packets.
func (e example) render(t *testing.T, number byte) string {
	key, header := exampleCaller.AN, e.request[:HeaderSize]
	plain := crypt(header, key, 0, e.request[HeaderSize:len(e.request)-2])
	copy(header[24:], []byte{1, 2, 3, 4, 5, 6, 7, number + 1})
	be.PutUint32(plain[copy(plain, unhex("101112131415161718191a1b")):], crc32.ChecksumIEEE(unhex("101112131415161718191a1b")))
	body := append(crypt(header, key, 0, plain), terminator...)

	r, _ := beacon.ParseHeader(header)
	if status := r.Open(slices.Clone(body), key); status != StatusOK {
		t.Fatalf("%s gave %d", r.Command, status)
	}
	reply := e.answer(&r)
	text := hexRows("request header", header) + hexRows("plain body", plain) + hexRows("body as sent", body) + hexRows("reply header", reply[:HeaderSize])
	if sent := reply[HeaderSize:]; len(sent) > 0 {
		text += hexRows("rest as sent", sent) + hexRows("plain payload", crypt(header, key, 0, sent[:len(sent)-2])[r.gap():])
	}
	return text
}

func hexRows(label string, b []byte) (text string) {
	for row := range slices.Chunk(b, 32) {
		text += fmt.Sprintf("%-15s", label)
		for word := range slices.Chunk(row, 4) {
			text += fmt.Sprintf(" %x", word)
		}
		text, label = text+"\n", ""
	}
	return text
}

func TestManualSaysWhatIsNotKnownAndWhereWeDiffer(t *testing.T) {
	migration, err := os.ReadFile("../../docs/migration.md")
	if err != nil {
		t.Fatal(err)
	}
	manual := readProtocolPage(t) + string(migration)
	for _, fact := range []string{"## Differences from the standard", "## Check that a fee arrives", "## Key files", "300 by default"} {
		if !strings.Contains(manual, fact) {
			t.Errorf("the manual lacks %q", fact)
		}
	}
}
