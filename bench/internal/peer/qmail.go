//go:build linux

package peer

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/beacon/beacon/bench/internal/load"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// Keys holds the ANs of the benchmark's mailboxes, which the coin folder Dir has too.
type Keys struct {
	Dir string
	ans []qmail.AN
}

// Issue gives new ANs to as many further mailboxes as it takes to have count.
func (k *Keys) Issue(count int) error {
	have := len(k.ans)
	if count <= have {
		return nil
	}
	ans := append(k.ans, make([]qmail.AN, count-have)...)
	for i := have; i < count; i++ {
		_, _ = rand.Read(ans[i][:]) // It never fails.
	}
	first := load.Mailbox(0).Coin().Serial
	err := coins.IssueRange(k.Dir, load.Mailbox(have).Coin(), count-have, func(m qmail.Mailbox) qmail.AN { return ans[m.Serial-first] })
	if err == nil {
		k.ans = ans
	}
	return err
}

// Load reads the ANs of count mailboxes that were issued before.
func (k *Keys) Load(count int) error {
	folder, err := coins.OpenFolder(k.Dir)
	if err != nil {
		return err
	}
	k.ans = make([]qmail.AN, count)
	for i := range k.ans {
		if k.ans[i], err = folder.AN(load.Mailbox(i).Coin()); errors.Is(err, coins.ErrNotIssued) {
			return fmt.Errorf("%s holds %d of the benchmark's mailboxes, not %d: lower --mailboxes, or make a folder with \"beacon-bench issue\"", k.Dir, i, count)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// The plain header fields that are read while the clock runs.
const (
	atBodyLength = 22 // Of a request.
	atStatus     = 2  // Of a reply.
)

// qmailProtocol speaks to a beacon, each request under its own mailbox's key.
type qmailProtocol struct {
	keys       *Keys
	raida      qmail.RAIDA
	statusOnly bool // Replies have no payload.
	record     []byte
}

func (p *qmailProtocol) Append(b []byte, r load.Request) []byte {
	b, _ = p.call(b, r)
	return b
}

func (p *qmailProtocol) call(b []byte, r load.Request) ([]byte, wire.Call) {
	as := func(m load.Mailbox) *wire.Caller {
		return &wire.Caller{RAIDA: p.raida, Mailbox: m.Coin(), Device: 1, AN: p.keys.ans[m]}
	}
	switch r.Kind {
	case load.Publish:
		p.record = r.Tell.AppendRecord(p.record[:0])
		return as(r.Tell.From).AppendTell(b, p.record, r.Tell.To.Coin())
	case load.Ack:
		return as(r.Tell.To).AppendAck(b, qmail.Ack{GUID: r.Tell.GUID(), Version: 1})
	}
	return as(r.Tell.To).AppendWait(b, wire.Wait{Cursor: cursorOf(r), NoPark: r.Kind != load.Park, MaxRecords: r.PageSize()})
}

func cursorOf(r load.Request) (c qmail.Cursor) {
	copy(c[:], r.After)
	return c
}

// Scan counts the Tells of a page from its size, which needs no decryption.
func (p *qmailProtocol) Scan(kind load.Kind, request, in []byte) (load.Reply, error) {
	if len(in) < wire.HeaderSize {
		return load.Reply{}, nil
	}
	if status := wire.Status(in[atStatus]); status != wire.StatusOK {
		return load.Reply{}, fmt.Errorf("the beacon answered %s with status %d: %s", wire.CommandOf(request), uint8(status), status.Meaning())
	}
	size, err := wire.ReplySize(in[:wire.HeaderSize])
	if err != nil || len(in) < wire.HeaderSize+size {
		return load.Reply{}, err
	}
	reply := load.Reply{Size: wire.HeaderSize + size}
	if kind != load.Publish && kind != load.Ack {
		const pageHeaderSize = 24
		entries := size - int(binary.BigEndian.Uint16(request[atBodyLength:])) - pageHeaderSize
		reply.Tells = entries / (wire.EntryHeaderSize + load.RecordSize)
	}
	return reply, nil
}

func (p *qmailProtocol) AppendQuery(b []byte, r load.Request) ([]byte, load.Decoder) {
	b, call := p.call(b, r)
	return b, func(packet []byte) (page load.Page, err error) {
		if p.statusOnly {
			return page, nil
		}
		reply, err := call.Open(packet[:wire.HeaderSize], packet[wire.HeaderSize:])
		if err != nil {
			return page, err
		}
		var listed wire.Page
		if err := wire.ParsePage(reply.Payload, cursorOf(r), &listed); err != nil {
			return page, err
		}
		for _, entry := range listed.Entries {
			page.Records = append(page.Records, entry.Record)
		}
		page.Next = load.Cursor(listed.Next[:])
		return page, nil
	}
}
