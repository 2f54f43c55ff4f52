package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"

	"github.com/beacon/beacon/qmail"
)

// Keys and their values. Fixed widths are big-endian, and the others are varints.
//
//	'c'                                  format, epoch, end, horizon, swept horizon
//	'g' mailbox(5) GUID(16)              sender(5), offset, size, version
//	'o' mailbox(5) offset(8)             timestamp(4), size, version
//	'o' mailbox(5) offset(8) device(1)   nothing: that device has acked the Tell before it
//
// An ack is a key of its own so that applying one reads nothing. It outlives a replaced Tell,
// unseen, until the sweep.
const (
	checkpointSpace = 'c'
	guidSpace       = 'g'
	orderSpace      = 'o'

	mailboxKeySize = 1 + qmail.MailboxSize
	tellKeySize    = mailboxKeySize + 8
	guidKeySize    = mailboxKeySize + len(qmail.GUID{})

	formatVersion = 1
)

var be = binary.BigEndian

// box is a mailbox as a number that sorts as its key does.
type box uint64

func boxOf(m qmail.Mailbox) box { return box(uint8(m.Denomination))<<32 | box(m.Serial) }

func (b box) appendKey(key []byte, space byte) []byte {
	return be.AppendUint32(append(key, space, byte(b>>32)), uint32(b))
}

func boxOfKey(key []byte) box { return boxOf(qmail.DecodeMailbox(key[1:])) }

func appendTellKey(key []byte, b box, at Offset) []byte {
	return be.AppendUint64(b.appendKey(key, orderSpace), uint64(at))
}

func (r *row) appendKey(key []byte) []byte {
	if key = appendTellKey(key, r.box, r.Offset); r.slot != tellSlot {
		key = append(key, byte(r.slot.device()))
	}
	return key
}

func (r *row) appendValue(value []byte) []byte {
	if r.slot != tellSlot {
		return value
	}
	return appendVarints(be.AppendUint32(value, uint32(r.Timestamp)), uint64(r.Size), uint64(r.Version))
}

func decodeRow(key, value []byte) (r row, ok bool) {
	if len(key) < tellKeySize {
		return r, false
	}
	r.Offset = Offset(be.Uint64(key[mailboxKeySize:]))
	if len(key) > tellKeySize {
		r.slot = ackSlot(qmail.Device(key[tellKeySize]))
		return r, true
	}
	var n [2]uint64
	if len(value) < 4 || !readVarints(value[4:], n[:]) {
		return r, false
	}
	r.Timestamp, r.Size, r.Version = qmail.Timestamp(be.Uint32(value)), uint32(n[0]), qmail.Version(n[1])
	return r, true
}

func (n name) appendKey(key []byte) []byte {
	return append(n.box.appendKey(key, guidSpace), n.guid[:]...)
}

func (h Holding) appendValue(value []byte) []byte {
	return appendVarints(h.Sender.Append(value), uint64(h.Offset), uint64(h.Size), uint64(h.Version))
}

func decodeHolding(value []byte) (Holding, bool) {
	var n [3]uint64
	if len(value) < qmail.MailboxSize || !readVarints(value[qmail.MailboxSize:], n[:]) {
		return Holding{}, false
	}
	return Holding{Offset(n[0]), uint32(n[1]), qmail.Version(n[2]), qmail.DecodeMailbox(value)}, true
}

// offsetOf returns the offset of the Tell that a key belongs to.
func offsetOf(key, value []byte) (Offset, bool) {
	if len(key) == guidKeySize && key[0] == guidSpace {
		h, ok := decodeHolding(value)
		return h.Offset, ok
	}
	r, ok := decodeRow(key, value)
	return r.Offset, ok
}

// stored is the value of the checkpoint key.
type stored struct {
	Checkpoint
	swept Offset
}

func (s stored) encode() []byte {
	return appendVarints(nil, formatVersion, uint64(s.Epoch), uint64(s.End), uint64(s.Horizon), uint64(s.swept))
}

// readStored returns zeros for an index that is empty.
func (x *Index) readStored() (_ stored, err error) {
	it, err := x.db.NewIter(nil)
	if err != nil {
		return stored{}, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	if !it.First() {
		return stored{}, nil
	}
	var n [5]uint64
	if string(it.Key()) != string(rune(checkpointSpace)) || !readVarints(it.Value(), n[:]) || n[0] != formatVersion {
		return stored{}, fmt.Errorf("%w: it has no checkpoint of format %d", ErrCorrupt, formatVersion)
	}
	return stored{Checkpoint{Epoch(n[1]), Offset(n[2]), Offset(n[3])}, Offset(n[4])}, nil
}

// badKey marks the index as corrupt because of the key that an iterator is at.
func (x *Index) badKey(it *pebble.Iterator) error {
	if err := it.Error(); err != nil {
		return err // The value could not be read, which proves nothing.
	}
	err := fmt.Errorf("%w: key %x is malformed", ErrCorrupt, it.Key())
	x.fail(err)
	return err
}

func appendVarints(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func readVarints(b []byte, into []uint64) bool {
	for i := range into {
		n, size := binary.Uvarint(b)
		if size <= 0 {
			return false
		}
		into[i], b = n, b[size:]
	}
	return true
}

func isNotExist(err error) bool { return errors.Is(err, fs.ErrNotExist) }
