package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

var me = qmail.Mailbox{Serial: 2}

func myKey() coins.Key {
	key := coins.Key{Mailbox: me}
	for i := range key.ANs {
		key.ANs[i] = qmail.AN{0xA1, byte(i)}
	}
	return key
}

func recordAt(n int, sent time.Time) qmail.Record {
	return qmail.SampleRecord(qmail.GUID{byte(n >> 8), byte(n)}, me, qmail.Timestamp(sent.Unix()))
}

// records returns Tells with the GUIDs from..to. Calling it again gives edits of them.
func records(from, to int) (list []qmail.Record) {
	for n := from; n <= to; n++ {
		list = append(list, recordAt(n, time.Now()))
	}
	return list
}

type heldTell struct {
	record  qmail.Record
	version qmail.Version
	cursor  qmail.Cursor
	acks    map[qmail.Device]bool
}

// fakeBeacon serves one mailbox over pipes, so that tests can run on a fake clock.
type fakeBeacon struct {
	raida qmail.RAIDA

	mu        sync.Mutex
	tells     []*heldTell
	history   byte // Cursors of any other have expired.
	published uint64
	changed   chan struct{}
	requests  map[wire.Command]int
	waits     []wire.Wait
	dials     []time.Time
	lastTell  []byte // Decrypted.

	pageSize  int
	skew      time.Duration
	down      bool // Refuses connections and drops those it has.
	mute      bool // Never answers.
	old       bool // Like raidax, answers 5 to group 22 and closes after each reply.
	neverPark bool
	refuse    map[wire.Command]wire.Status
	link      func(net.Conn) net.Conn // Wraps the beacon's end of each connection.
	gateTime  time.Duration
	gate      func(qmail.Mailbox) wire.Status // Judges each recipient of a Tell.
	told      []qmail.Mailbox                 // Those whom it admitted.
	garble    func(command wire.Command, reply []byte) []byte
}

func newBeacon(raida qmail.RAIDA, held ...qmail.Record) *fakeBeacon {
	b := &fakeBeacon{raida: raida, pageSize: 100, changed: make(chan struct{}), requests: map[wire.Command]int{}}
	b.publish(held...)
	return b
}

// with runs change under the lock and wakes the parked polls.
func (b *fakeBeacon) with(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *fakeBeacon) publish(list ...qmail.Record) { b.with(func() { b.add(list...) }) }

func (b *fakeBeacon) add(list ...qmail.Record) {
	for _, record := range list {
		tell := &heldTell{record: record, version: 1, acks: map[qmail.Device]bool{}}
		if i := slices.IndexFunc(b.tells, func(t *heldTell) bool { return t.record.GUID() == record.GUID() }); i >= 0 {
			tell.version = b.tells[i].version + 1
			if bytes.Equal(b.tells[i].record, record) {
				tell = b.tells[i]
			}
			b.tells = slices.Delete(b.tells, i, i+1)
		}
		b.published++
		tell.cursor = qmail.Cursor(binary.BigEndian.AppendUint64([]byte{1, byte(b.raida), b.history, 7: 0}, b.published))
		b.tells = append(b.tells, tell)
	}
}

// restore starts another history, in which the mailbox holds these records as version 1.
func (b *fakeBeacon) restore(list ...qmail.Record) {
	b.with(func() {
		b.history, b.tells, b.published = b.history+1, nil, 0
		b.add(list...)
	})
}

func (b *fakeBeacon) count(command wire.Command) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests[command]
}

func (b *fakeBeacon) acked() (list []qmail.Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, tell := range b.tells {
		if len(tell.acks) > 0 {
			list = append(list, tell.record)
		}
	}
	return list
}

func (b *fakeBeacon) client(t *testing.T) *Client {
	c, err := New(myKey(), Server{b.raida, fmt.Sprint("fake:", b.raida)}, Options{Dial: b.dial})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (b *fakeBeacon) dial(context.Context, string, string) (net.Conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dials = append(b.dials, time.Now())
	if b.down {
		return nil, errors.New("connection refused")
	}
	ours, theirs := net.Pipe()
	if b.link != nil {
		ours = b.link(ours)
	}
	go b.serve(ours)
	return theirs, nil
}

func (b *fakeBeacon) serve(conn net.Conn) {
	defer conn.Close()
	requests := make(chan []byte, 1)
	go func() {
		defer close(requests)
		for {
			request := make([]byte, 1<<15) // A pipe hands over each write whole.
			n, err := conn.Read(request)
			if err != nil {
				return
			}
			requests <- request[:n]
		}
	}()
	for request := range requests {
		b.mu.Lock()
		reply := b.answer(request, requests)
		if reply != nil && b.garble != nil {
			reply = b.garble(wire.CommandOf(request), reply)
		}
		mute, last := b.mute, b.old || b.down || b.garble != nil
		b.mu.Unlock()
		if mute {
			continue
		}
		if _, err := io.Copy(conn, bytes.NewReader(reply)); err != nil || last {
			return
		}
	}
}

// answer is called with the lock held. hangUp is closed when the client leaves.
func (b *fakeBeacon) answer(request []byte, hangUp <-chan []byte) []byte {
	r, status := wire.Server{RAIDA: b.raida}.ParseHeader(request)
	b.requests[r.Command]++
	if b.down {
		return nil
	}
	if b.old && r.Command.Group() == wire.GroupBeacon {
		status = wire.StatusUnknownGroup
	}
	if b.old && status != wire.StatusOK { // raidax has not read the group or the nonce yet.
		reply := r.AppendStatus(nil, status, 0)
		reply[3], reply[6], reply[7] = 0, 0, 0
		return reply
	}
	if status == wire.StatusOK {
		status = r.Open(request[wire.HeaderSize:], myKey().ANs[b.raida])
	}
	if status == wire.StatusOK {
		status = cmp.Or(b.refuse[r.Command], status)
	}
	if status != wire.StatusOK || r.Command == wire.CommandEcho {
		return r.AppendStatus(nil, status, 0)
	}
	who, _ := r.Preamble()
	switch r.Command {
	case wire.CommandTell:
		tell, status := r.Tell()
		b.lastTell = request
		b.park(b.gateTime, hangUp, func() bool { return b.gateTime == 0 })
		if status == wire.StatusOK && b.gate != nil {
			status = b.admit(&tell)
		}
		b.add(tell.Record)
		return r.AppendStatus(nil, status, 0)
	case wire.CommandBeaconStatus:
		info := wire.Info{Commands: wire.AllCommands, ServerTime: time.Now().Add(b.skew), Retained: len(b.tells), MaxHold: 2 * time.Minute, MaxAckEntries: 50}
		if len(b.tells) > 0 {
			info.NewestCursor = b.tells[len(b.tells)-1].cursor
		}
		return r.AppendInfo(nil, &info, 0)
	case wire.CommandAck:
		acks, _ := r.Acks(nil)
		return r.AppendAckResults(nil, b.ack(who.Device, acks), 0)
	case wire.CommandWait:
		w, _ := r.Wait()
		b.waits = append(b.waits, w)
		var page wire.Page
		b.park(w.MaxHold, hangUp, func() bool { page = b.page(who.Device, w); return w.NoPark || page.Total > 0 })
		if b.down {
			return nil
		}
		return r.AppendPage(nil, &page, 0)
	}
	since, _ := r.Since()
	var list wire.List
	b.park(15*time.Minute, hangUp, func() bool { list = b.list(since); return r.Command == wire.CommandPeek || list.Records != nil })
	if r.Command == wire.CommandPing && list.Records == nil {
		return r.AppendStatus(nil, wire.StatusHoldEnded, 0)
	}
	return r.AppendList(nil, list, 0)
}

// admit answers as raidax does: 250 if anybody got the Tell.
func (b *fakeBeacon) admit(tell *wire.Tell) wire.Status {
	before := len(b.told)
	var status wire.Status
	for i := range tell.Recipients() {
		status = b.gate(tell.Recipient(i))
		if status == wire.StatusOK {
			b.told = append(b.told, tell.Recipient(i))
		}
	}
	if len(b.told) > before {
		return wire.StatusOK
	}
	return status
}

func (b *fakeBeacon) park(hold time.Duration, hangUp <-chan []byte, ready func() bool) {
	for end, over := time.After(hold), false; !over && !ready() && !b.neverPark && !b.down; {
		changed := b.changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-end:
			over = true
		case <-hangUp:
			over = true
		}
		b.mu.Lock()
	}
}

func (b *fakeBeacon) page(device qmail.Device, w wire.Wait) wire.Page {
	page := wire.Page{Next: w.Cursor, CursorExpired: !w.Cursor.IsZero() && w.Cursor[2] != b.history}
	for _, t := range b.tells {
		if !page.CursorExpired && bytes.Compare(t.cursor[:], w.Cursor[:]) <= 0 || w.HideAcked && t.acks[device] {
			continue
		}
		page.Total++
		if page.Total <= min(b.pageSize, w.MaxRecords) {
			page.Entries = append(page.Entries, wire.Entry{Cursor: t.cursor, Version: t.version, Published: time.Now(), Acked: t.acks[device], Record: t.record})
		}
	}
	return page
}

func (b *fakeBeacon) list(since qmail.Timestamp) (list wire.List) {
	for _, t := range b.tells {
		if t.record.Timestamp() >= since {
			list.Records = append(list.Records, t.record)
		}
	}
	slices.SortStableFunc(list.Records, func(x, y qmail.Record) int { return cmp.Compare(x.Timestamp(), y.Timestamp()) })
	return list
}

func (b *fakeBeacon) ack(device qmail.Device, acks []qmail.Ack) []qmail.AckResult {
	results := slices.Repeat([]qmail.AckResult{qmail.NoSuchTell}, len(acks))
	for i, ack := range acks {
		for _, t := range b.tells {
			if t.record.GUID() == ack.GUID && t.version == ack.Version {
				t.acks[device], results[i] = true, qmail.Acked
			}
		}
	}
	return results
}
