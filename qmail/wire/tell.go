package wire

import (
	"cmp"
	"fmt"

	"github.com/beacon/beacon/qmail"
)

// Where the parts of a Tell's plain body start, and the routing header's two counts.
const (
	atRouting        = preambleSize
	atRecipientCount = atRouting + 29
	atServerCount    = atRouting + 30
	atAddresses      = atRouting + 48
	addressSize      = 32
)

// Tell is a checked Tell request. It shares the memory of the request's body.
type Tell struct {
	Record qmail.Record

	envelope []byte // The preamble, the routing header and the addresses.
	raida    qmail.RAIDA
	keyCoin  qmail.Mailbox
	key      qmail.AN
}

// Tell reads the body of a Tell.
func (r *Request) Tell() (Tell, Status) {
	b := r.plain
	if len(b) < atAddresses {
		return Tell{}, StatusBadLength
	}
	recipients := int(b[atRecipientCount])
	servers := int(b[atServerCount])
	atRecord := atAddresses + recipients*addressSize
	if len(b) < atRecord+qmail.RecordHeaderSize {
		return Tell{}, StatusBadLength
	}
	record := qmail.Record(b[atRecord:])
	if len(record) != qmail.RecordHeaderSize+servers*qmail.ServerEntrySize+record.ManifestLength() {
		return Tell{}, StatusBadLength
	}
	if _, err := qmail.ParseRecord(record); err != nil || !record.HasManifest() {
		return Tell{}, StatusBadField
	}
	matchesRouting := record.Servers() == servers && record.GUID() == qmail.GUID(b[atRouting:])
	isOwnRecord := record.Sender() == qmail.DecodeMailbox(b[atMailbox:])
	if recipients == 0 || !matchesRouting || !isOwnRecord {
		return Tell{}, StatusBadField
	}
	return Tell{Record: record, envelope: b[:atRecord], raida: r.raida, keyCoin: r.KeyCoin, key: r.key}, StatusOK
}

// Recipients is the number of addresses. They may repeat, and need not name coins that exist.
func (t *Tell) Recipients() int { return int(t.envelope[atRecipientCount]) }

// Recipient returns the mailbox of address i.
func (t *Tell) Recipient(i int) qmail.Mailbox { return qmail.DecodeMailbox(t.address(i)[3:]) }

func (t *Tell) address(i int) []byte { return t.envelope[atAddresses+i*addressSize:][:addressSize] }

// AppendForward appends the Tell as a request for address i alone. It has a fresh nonce and
// challenge; its key and the rest of its body, fee lockers included, are the sender's.
func (t *Tell) AppendForward(dst []byte, i int) ([]byte, Call) {
	start := len(dst)
	dst = beginRequest(dst, t.raida, CommandTell, t.keyCoin)
	dst = append(dst, t.envelope[challengeSize:atAddresses]...)
	dst[start+HeaderSize+atRecipientCount] = 1
	dst = append(dst, t.address(i)...)
	dst = append(dst, t.Record...)
	return sealRequest(dst, start, t.key)
}

// Format prints the record's GUID under every verb, because the rest is secret.
func (t Tell) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "Tell with %v", t.Record) }

// AppendTellEnvelope appends a Tell. The record must have passed qmail.ParseRecord. It panics if
// the envelope has more than MaxRecipients.
func (c *Caller) AppendTellEnvelope(dst []byte, record qmail.Record, e qmail.Envelope) ([]byte, Call) {
	if len(e.Recipients) > MaxRecipients {
		panic("wire: more than MaxRecipients recipients")
	}
	start := len(dst)
	dst = c.begin(dst, CommandTell)
	dst = appendRouting(dst, record, e)
	for _, recipient := range e.Recipients {
		recipient.FeeLocker = cmp.Or(recipient.FeeLocker, e.FeeLocker)
		dst = appendAddress(dst, recipient)
	}
	dst = append(dst, record...)
	return c.seal(dst, start)
}

// appendRouting appends the routing header. It gets the envelope's fee locker, or else the first
// that a recipient has, since the standard mirrors it there.
func appendRouting(dst []byte, record qmail.Record, e qmail.Envelope) []byte {
	fee := e.FeeLocker
	for _, recipient := range e.Recipients {
		fee = cmp.Or(fee, recipient.FeeLocker)
	}
	guid := record.GUID()
	dst = append(dst, guid[:]...)
	dst = be.AppendUint32(dst, record.FileSize())
	dst = appendZeros(dst, 4)
	dst = be.AppendUint32(dst, uint32(record.Timestamp()))
	dst = append(dst, record.Type(), byte(len(e.Recipients)), byte(record.Servers()))
	dst = append(dst, fee[:]...)
	return appendZeros(dst, 1)
}

func appendAddress(dst []byte, r qmail.Recipient) []byte {
	dst = append(dst, byte(r.Kind))
	dst = be.AppendUint16(dst, coinID)
	dst = r.Mailbox.Append(dst)
	dst = append(dst, r.FeeLocker[:]...)
	return appendZeros(dst, 8)
}
