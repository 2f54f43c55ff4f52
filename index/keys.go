package index

import (
	"encoding/binary"
	"fmt"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// Keys and their values.
//
//	'c'                        the checkpoint, the swept horizon, the tallies and the census
//	'g' GUID(16) mailbox(5)    the sender and the offset of the Tell that was last put there
//	'm' mailbox(5)             its head: a summary of each chunk, the last chunk, and rows
//	'm' mailbox(5) offset(8)   the chunk that starts at that offset
//
// The GUID comes first, so that a Tell's recipients share a block and one entry of each filter.
const (
	checkpointSpace = 'c'
	guidSpace       = 'g'
	mailboxSpace    = 'm'

	guidPrefixSize = 1 + len(qmail.GUID{})
	guidKeySize    = guidPrefixSize + qmail.MailboxSize
	headKeySize    = 1 + qmail.MailboxSize
)

var be, le = binary.BigEndian, binary.LittleEndian

// prefixSize tells Pebble's filters to hold GUIDs and mailboxes.
func prefixSize(key []byte) int {
	if len(key) > 0 && key[0] == guidSpace {
		return min(len(key), guidPrefixSize)
	}
	return min(len(key), headKeySize)
}

// box is a mailbox as a number that sorts as its key does.
type box uint64

func boxOf(m qmail.Mailbox) box { return box(uint8(m.Denomination))<<32 | box(m.Serial) }

func decodeBox(b []byte) box { return boxOf(qmail.DecodeMailbox(b)) }

func (b box) mailbox() qmail.Mailbox {
	return qmail.Mailbox{Denomination: qmail.Denomination(b >> 32), Serial: qmail.Serial(b)}
}

func (b box) appendKey(key []byte) []byte { return b.mailbox().Append(append(key, mailboxSpace)) }

func appendChunkKey(key []byte, b box, first Offset) []byte {
	return be.AppendUint64(b.appendKey(key), uint64(first))
}

func (n name) appendKey(key []byte) []byte {
	return n.box.mailbox().Append(append(append(key, guidSpace), n.guid[:]...))
}

func (p placement) appendValue(value []byte) []byte {
	return appendVarints(append(value, byte(p.sender.Denomination)), uint64(p.sender.Serial), uint64(p.offset))
}

// decodePlacement takes a key of the GUID space with its value.
func decodePlacement(key, value []byte) (placement, bool) {
	d := decoder{rest: value}
	sender := qmail.Mailbox{Denomination: qmail.Denomination(d.byte()), Serial: qmail.Serial(d.uvarint())}
	p := placement{Offset(d.uvarint()), sender}
	return p, d.done() && len(key) == guidKeySize
}

// stored is the value of the checkpoint key.
type stored struct {
	Checkpoint
	swept   Offset
	tallies tallies
	census  census
}

func (s *stored) add(r *run) {
	s.Checkpoint = r.checkpoint
	s.tallies.add(r.names, r.checkpoint)
	s.census.add(r.rows, r.checkpoint.Horizon)
}

func (s *stored) write(w lsm.Writer) error {
	value := appendVarints(nil, uint64(s.Epoch), uint64(s.End), uint64(s.Horizon), uint64(s.swept))
	return w.Set([]byte{checkpointSpace}, s.census.append(s.tallies.append(value)))
}

// readStored returns zeros for an index that is empty.
func (x *Index) readStored() (*stored, error) {
	it, err := x.iterator()
	if err != nil {
		return nil, err
	}
	defer it.Release()
	s := new(stored)
	if !it.First() {
		return s, it.Error()
	}
	d := decoder{rest: it.Value()}
	s.Checkpoint, s.swept = Checkpoint{log.Epoch(d.uvarint()), Offset(d.uvarint()), Offset(d.uvarint())}, Offset(d.uvarint())
	s.tallies.decode(&d)
	if s.census.decode(&d); !d.done() || string(it.Key()) != string(rune(checkpointSpace)) {
		return nil, fmt.Errorf("%w: it has no checkpoint", ErrCorrupt)
	}
	return s, nil
}

// badKey marks the index as corrupt because of a key, and takes the iterator that read it, if any.
func (x *Index) badKey(it *lsm.Iterator, key []byte) error {
	if it != nil && it.Error() != nil {
		return it.Error() // The value could not be read, which proves nothing.
	}
	err := fmt.Errorf("%w: key %x is malformed or missing", ErrCorrupt, key)
	x.db.Fail(err)
	return err
}
