//go:build linux

package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

const (
	testRAIDA   = 11
	testTimeout = 20 * time.Second

	phone, laptop qmail.Device = 1, 2
)

var (
	alice, bob, carol, dave = box(1), box(2), box(3), box(4)
	onSecondPage, unissued  = box(1030), box(9000)
)

func box(serial qmail.Serial) qmail.Mailbox { return qmail.Mailbox{Serial: serial} }

func anOf(m qmail.Mailbox) qmail.AN {
	sum := sha256.Sum256(m.Append(nil))
	return qmail.AN(sum[:16])
}

func as(m qmail.Mailbox, device qmail.Device) *wire.Caller {
	return &wire.Caller{RAIDA: testRAIDA, Mailbox: m, Device: device, AN: anOf(m)}
}

func newRecord(from qmail.Mailbox) qmail.Record {
	var guid qmail.GUID
	_, _ = rand.Read(guid[:])
	return qmail.SampleRecord(guid, from, 100)
}

// largestRecord has as many servers and files as a record can.
func largestRecord(from qmail.Mailbox) qmail.Record {
	r := append(newRecord(from)[:qmail.RecordHeaderSize], make([]byte, qmail.MaxRecordSize-qmail.RecordHeaderSize)...)
	const manifest = qmail.MaxFiles * qmail.FileEntrySize
	r[29], r[52], r[54], r[55] = qmail.MaxServers, qmail.MaxFiles, manifest>>8, manifest&0xff
	return r
}

// request is a packet and what opens its reply.
type request struct {
	packet []byte
	call   wire.Call
}

func built(packet []byte, call wire.Call) request { return request{packet, call} }

func echo() request { return built(as(alice, phone).AppendEcho(nil)) }

func tell(record qmail.Record, to ...qmail.Mailbox) request {
	return built(as(record.Sender(), phone).AppendTellEnvelope(nil, record, qmail.EnvelopeTo(to...)))
}

func wait(m qmail.Mailbox, w wire.Wait) request { return built(as(m, phone).AppendWait(nil, w)) }
func ping(m qmail.Mailbox, since qmail.Timestamp) request {
	return built(as(m, phone).AppendPing(nil, since))
}
func peek(m qmail.Mailbox) request { return built(as(m, laptop).AppendPeek(nil, 0)) }

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// beacon is a server on loopback, whose methods fail the test on any surprise.
type beacon struct {
	*Server
	t      *testing.T
	output logBuffer
}

// A tweak changes a server before it starts.
type tweak func(*Server)

func withOptions(t *testing.T, o Options) Options {
	if o.Data == "" {
		o.Data = filepath.Join(t.TempDir(), "data")
	}
	if o.Coins == "" {
		o.Coins = filepath.Join(t.TempDir(), "coins")
		must(t, coins.IssueRange(o.Coins, box(1), 1100, anOf))
	}
	o.RAIDA, o.Listen, o.Admin, o.Engine.SegmentSize = testRAIDA, "127.0.0.1:0", "127.0.0.1:0", engine.MinSegmentSize*4
	return o
}

// listen returns a beacon whose store is not open yet.
func listen(t *testing.T, o Options, tweaks ...tweak) *beacon {
	t.Helper()
	b := &beacon{t: t}
	o.Logger = slog.New(slog.NewTextHandler(&b.output, nil))
	var err error
	b.Server, err = newServer(withOptions(t, o))
	must(t, err)
	for _, tweak := range tweaks {
		tweak(b.Server)
	}
	must(t, b.bind())
	b.start()
	t.Cleanup(func() {
		must(t, b.Close())
		if sockets, in, out := b.sockets.Used(), b.requestBytes.Used(), b.replyBytes.Used(); sockets+in+out != 0 {
			t.Errorf("a closed server holds %d sockets and buffers of %d and %d bytes", sockets, in, out)
		}
		if b.replyShares != nil {
			for payer, held := range b.replyShares.used.Range {
				t.Errorf("a closed server charges %v for %d bytes of replies", payer, held)
			}
			equal(t, "connections that a closed server charges for", len(b.replyShares.charges), 0)
		}
	})
	return b
}

func run(t *testing.T, o Options, tweaks ...tweak) *beacon {
	t.Helper()
	b := listen(t, o, tweaks...)
	must(t, b.Open(t.Context()))
	return b
}

// onDisk returns the options of a server whose store is on the given file system, and has upkeep only
// when the test asks for it.
func onDisk(fs vfs.FS) Options {
	return Options{OpenEngine: func(ctx context.Context, dir string, opts engine.Options) (*engine.Engine, error) {
		opts.FS = fs
		opts.ManualUpkeep = true
		return engine.Open(ctx, dir, opts)
	}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func differ(t *testing.T, what string, a, b []byte) {
	t.Helper()
	if bytes.Equal(a, b) {
		t.Fatalf("%s are both %x", what, a)
	}
}

func sameRecords(t *testing.T, got []qmail.Record, want ...qmail.Record) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b qmail.Record) bool { return bytes.Equal(a, b) }) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type client struct {
	*net.TCPConn
	t *testing.T
}

func (b *beacon) dial() client {
	b.t.Helper()
	return b.dialAt(net.TCPAddrFromAddrPort(b.Addr()))
}

func (b *beacon) dialAt(address *net.TCPAddr) client {
	b.t.Helper()
	conn, err := net.DialTCP("tcp", nil, address)
	must(b.t, err)
	must(b.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	b.t.Cleanup(func() { conn.Close() })
	return client{conn, b.t}
}

func (c client) write(packets ...[]byte) client {
	c.t.Helper()
	_, err := c.Write(slices.Concat(packets...))
	must(c.t, err)
	return c
}

func (c client) reply(r request) (wire.Reply, error) {
	header := make([]byte, wire.HeaderSize)
	if _, err := io.ReadFull(c, header); err != nil {
		return wire.Reply{}, err
	}
	size, err := wire.ReplySize(header)
	if err != nil {
		return wire.Reply{}, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c, body); err != nil {
		return wire.Reply{}, err
	}
	return r.call.Open(header, body)
}

// expect reads the reply to r and returns its payload.
func (c client) expect(status wire.Status, r request) []byte {
	c.t.Helper()
	reply, err := c.reply(r)
	must(c.t, err)
	equal(c.t, "the status", reply.Status, status)
	return reply.Payload
}

// expectEnd checks that the server closes the connection and sends nothing first.
func (c client) expectEnd() {
	c.t.Helper()
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("read %d bytes and %v, want the end", n, err)
	}
}

func (b *beacon) expect(status wire.Status, r request) []byte {
	b.t.Helper()
	c := b.dial()
	defer c.Close()
	return c.write(r.packet).expect(status, r)
}

func (b *beacon) send(to qmail.Mailbox, n int) (sent []qmail.Record) {
	b.t.Helper()
	for range n {
		sent = append(sent, newRecord(alice))
		b.expect(wire.StatusOK, tell(sent[len(sent)-1], to))
	}
	return sent
}

// parsePage also checks that the count consumes the payload exactly, and that next_cursor is the
// last entry's, or the request's if there is none.
func parsePage(t *testing.T, payload []byte, from qmail.Cursor) (page wire.Page) {
	t.Helper()
	must(t, wire.ParsePage(payload, from, &page))
	return page
}

func parseList(t *testing.T, payload []byte) []qmail.Record {
	t.Helper()
	var list wire.List
	must(t, wire.ParseList(payload, &list))
	return list.Records
}

func recordsOf(page wire.Page) (records []qmail.Record) {
	for _, e := range page.Entries {
		records = append(records, e.Record)
	}
	return records
}

func (b *beacon) page(m qmail.Mailbox, device qmail.Device, w wire.Wait) wire.Page {
	b.t.Helper()
	w.NoPark = true
	return parsePage(b.t, b.expect(wire.StatusOK, built(as(m, device).AppendWait(nil, w))), w.Cursor)
}

func (b *beacon) wantMail(m qmail.Mailbox, want ...qmail.Record) {
	b.t.Helper()
	sameRecords(b.t, recordsOf(b.page(m, phone, wire.Wait{})), want...)
}

func (b *beacon) ack(m qmail.Mailbox, device qmail.Device, record qmail.Record, version qmail.Version) qmail.AckResult {
	b.t.Helper()
	payload := b.expect(wire.StatusOK, built(as(m, device).AppendAck(nil, qmail.Ack{GUID: record.GUID(), Version: version})))
	results, err := wire.ParseAckResults(payload, 1, nil)
	must(b.t, err)
	return results[0]
}

func (b *beacon) park(r request) client {
	b.t.Helper()
	before := b.engine.Stats().Parked
	c := b.dial().write(r.packet)
	eventually(b.t, "the poll is parked", func() bool { return b.engine.Stats().Parked > before })
	return c
}

// pass moves the clock of connection deadlines on.
func (b *beacon) pass(t timeout) {
	for range t {
		b.sweep()
	}
}

// atRest waits until the server has n connections and has done all that it can for them.
func (b *beacon) atRest(n int) {
	b.t.Helper()
	eventually(b.t, strconv.Itoa(n)+" connections are at rest", func() bool {
		resting := 0
		for c := range b.conns.all {
			if c.news.Load() == 0 {
				resting++
			}
		}
		return resting == n && b.sockets.Used() == n
	})
}

func (b *beacon) get(path string) (status int, body string) {
	b.t.Helper()
	response, err := http.Get("http://" + b.AdminAddr().String() + path)
	must(b.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(b.t, err)
	return response.StatusCode, string(text)
}

func (b *beacon) metric(series string) float64 {
	b.t.Helper()
	_, text := b.get("/metrics")
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), series+" "); found {
			number, err := strconv.ParseFloat(value, 64)
			must(b.t, err)
			return number
		}
	}
	b.t.Fatalf("there is no metric %s", series)
	return 0
}

func (b *beacon) pagePath(number string) string {
	return filepath.Join(b.options.Coins, "00", "00", number+".bin")
}

// wantNonDeliveries takes "RECIPIENT REASON" for each.
func (b *beacon) wantNonDeliveries(want ...string) {
	b.t.Helper()
	var got []string
	for _, n := range b.NonDeliveries() {
		got = append(got, n.Recipient.String()+" "+n.Reason)
	}
	if !slices.Equal(got, want) {
		b.t.Fatalf("the non-deliveries are %q, want %q", got, want)
	}
}
