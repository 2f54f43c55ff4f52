//go:build linux

// Package load is the load generator. One epoll loop sends requests that were encoded before the
// clock started and reads no more of a reply than its status, size and number of Tells, so it
// costs about the same whichever Protocol it speaks.
package load

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"

	"github.com/beacon/beacon/qmail"
)

// Mailbox numbers the mailboxes of a benchmark from 0.
type Mailbox uint32

// Coin is the coin that stands for the mailbox on a beacon.
func (m Mailbox) Coin() qmail.Mailbox { return qmail.Mailbox{Serial: qmail.Serial(m) + 1} }

// Tell is all that is needed to make the same record again.
type Tell struct {
	Seed     uint64
	From, To Mailbox
}

// RecordSize is the length of every record that the generator publishes.
const RecordSize = 352

var sample = qmail.SampleRecord(qmail.GUID{}, qmail.Mailbox{}, 1_800_000_000)

// GUID identifies the Tell.
func (t Tell) GUID() qmail.GUID { return qmail.GUID(t.AppendRecord(make([]byte, 0, RecordSize))) }

// AppendRecord adds the Tell's record to b. It is a qmail.SampleRecord whose random half comes
// from the seed.
func (t Tell) AppendRecord(b []byte) []byte {
	const atSender, atLocker = 18, 30
	b = append(b, sample...)
	record := b[len(b)-RecordSize:]
	t.From.Coin().Append(record[:atSender])

	var noise rand.PCG
	noise.Seed(t.Seed, t.Seed)
	fill := func(field []byte) {
		for ; len(field) > 0; field = field[8:] {
			binary.LittleEndian.PutUint64(field, noise.Uint64())
		}
	}
	fill(record[:len(qmail.GUID{})])
	fill(record[atLocker : atLocker+16])
	for i, entries := 0, record[qmail.RecordHeaderSize:]; len(entries) > 0; i++ {
		size := qmail.ServerEntrySize
		if i >= sample.Servers() {
			size = qmail.FileEntrySize
		}
		fill(entries[size/2 : size])
		entries = entries[size:]
	}
	return b
}

// Kind says what a request asks for.
type Kind uint8

// The kinds of request.
const (
	Publish Kind = iota
	Ack
	Read   // List a page of a mailbox, without parking.
	Listen // A Read on a connection that is going to Park.
	Park   // List what comes next, waiting for it.
)

// The most Tells that a request lists: in a workload, and when walking through a whole mailbox.
const pageSize, bulkPageSize = 100, 2500

// Cursor is a server's own mark for a place in a mailbox. The empty one stands at the start.
type Cursor string

// Request is one step of a workload. Those that list concern the mailbox Tell.To.
type Request struct {
	Kind  Kind
	Tell  Tell
	After Cursor
	bulk  bool
}

// PageSize is the most Tells to list.
func (r Request) PageSize() int {
	if r.bulk {
		return bulkPageSize
	}
	return pageSize
}

// Page is a decoded list of Tells.
type Page struct {
	Records [][]byte
	Next    Cursor // Undefined without Records.
}

// Reply is as much of an answer as is read while the clock runs.
type Reply struct {
	Size  int // 0 while it is incomplete.
	Tells int
}

// Protocol is the language of one kind of server.
type Protocol interface {
	// Append adds an encoded request to b.
	Append(b []byte, r Request) []byte
	// AppendQuery is Append for a request whose reply is to be decoded.
	AppendQuery(b []byte, r Request) ([]byte, Decoder)
	// Scan finds the reply at the start of in. Any answer but success is an error.
	Scan(kind Kind, request, in []byte) (Reply, error)
}

// Decoder lists the Tells of a reply that Scan accepted. It may change the reply.
type Decoder func(reply []byte) (Page, error)

// Router is a Protocol whose requests must name the connection that gets their reply.
type Router interface {
	// Greeting is what the connection must send first.
	Greeting(connection int) []byte
	// Route writes the connection's name into an encoded request.
	Route(request []byte, connection int)
}

// Target is a server to put load on.
type Target struct {
	Address  netip.AddrPort
	Protocol Protocol
}
