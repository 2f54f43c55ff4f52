package wire

import (
	"hash/crc32"
	"time"

	"github.com/beacon/beacon/qmail"
)

// Server holds the settings that decide how requests are read and answered.
type Server struct {
	RAIDA qmail.RAIDA
	// RefuseLegacy makes Ping and Peek unknown commands.
	RefuseLegacy bool
	// ContinueLegacyCounter starts replies to Ping and Peek at the first block of the keystream
	// that the request did not use, instead of restarting it.
	ContinueLegacyCounter bool
}

// Request is one request on its way through a server. Its methods are not for concurrent use.
type Request struct {
	Exchange
	// Encrypted is false only for a plain Echo, which has no KeyCoin.
	Encrypted bool
	// KeyCoin is the coin whose AN encrypts the body. It need not be the mailbox.
	KeyCoin qmail.Mailbox
	// BodySize is the number of bytes that follow the header.
	BodySize int

	plain  []byte // The opened body without its terminator.
	stream keystream
}

// Resume returns a Request that can be answered, though its body is gone.
func (e Exchange) Resume() Request { return Request{Exchange: e} }

// ParseHeader checks the first HeaderSize bytes of b. The Request can be answered whatever the
// status. After any but StatusOK the server must close the connection, as it must after
// StatusUnknownKeyCoin, which it gives itself if KeyCoin is not issued.
func (s Server) ParseHeader(b []byte) (Request, Status) {
	r := Request{
		Exchange: Exchange{
			Command:       CommandOf(b),
			raida:         s.RAIDA,
			continueReply: s.ContinueLegacyCounter,
			nonce:         [nonceSize]byte(b[atNonce:]),
		},
		Encrypted: b[atEncryption] != encryptionNone,
		KeyCoin:   qmail.DecodeMailbox(b[atKeyCoin:]),
		BodySize:  int(be.Uint16(b[atBodySize:])),
	}
	group := r.Command.Group()
	switch {
	case b[atVersion] != protocolVersion:
		return r, StatusBadVersion
	case b[atSplit] != 0:
		return r, StatusBadSplit
	case qmail.RAIDA(b[atRAIDA]) != s.RAIDA:
		return r, StatusWrongRAIDA
	case group != GroupEcho && group != GroupQMail && group != GroupBeacon:
		return r, StatusUnknownGroup
	case b[atShard] > maxShard:
		return r, StatusBadShard
	case r.Command.name() == "", s.RefuseLegacy && r.Command.Legacy():
		return r, StatusUnknownCommand
	case be.Uint16(b[atCoinID:]) != coinID:
		return r, StatusBadCoinID
	case !r.Encrypted && r.Command != CommandEcho:
		return r, StatusUnknownKeyCoin
	case b[atEncryption] > encryptionAES:
		return r, StatusBadEncryption
	}
	return r, StatusOK
}

// Open decrypts the BodySize bytes after the header in place, under KeyCoin's AN, and checks the
// challenge. For an Echo it is the last step.
func (r *Request) Open(body []byte, key qmail.AN) Status {
	size := len(body) - len(terminator)
	switch {
	case len(body) == 0 && r.Command == CommandEcho:
		return StatusOK
	case len(body) == 0:
		return StatusEmptyBody
	case size < 0 || string(body[size:]) != terminator:
		return StatusNoTerminator
	case size < challengeSize:
		return StatusBadLength
	}
	plain := body[:size:size]
	if r.Encrypted {
		r.key = key
		r.stream.cryptRequest(&r.Exchange, plain)
	}
	if crc32.ChecksumIEEE(plain[:atChallengeCRC]) != be.Uint32(plain[atChallengeCRC:]) {
		return StatusBadChallenge
	}
	r.plain = plain
	r.encryptedSize = uint16(size)
	r.sign(plain)
	if r.Command == CommandEcho && size != challengeSize {
		return StatusBadLength
	}
	return StatusOK
}

// Preamble is who a request claims to come from. The server must check the claim.
type Preamble struct {
	Mailbox qmail.Mailbox
	Device  qmail.Device // Means nothing outside group 22.
	AN      qmail.AN
}

// Preamble reads the start of any opened request but an Echo.
func (r *Request) Preamble() (Preamble, Status) {
	b := r.plain
	if len(b) < preambleSize {
		return Preamble{}, StatusBadLength
	}
	p := Preamble{Mailbox: qmail.DecodeMailbox(b[atMailbox:]), Device: qmail.Device(b[atDevice]), AN: qmail.AN(b[atAN:])}
	switch {
	case be.Uint16(b[atMailboxCoin:]) != coinID:
		return Preamble{}, StatusBadCoinID
	case !p.Mailbox.Denomination.Valid():
		return Preamble{}, StatusBadDenomination
	}
	return p, StatusOK
}

// BeaconStatus checks that a beacon_status request is the preamble alone.
func (r *Request) BeaconStatus() Status {
	if len(r.plain) != preambleSize {
		return StatusBadLength
	}
	return StatusOK
}

// Since reads the body of a Ping or a Peek.
func (r *Request) Since() (qmail.Timestamp, Status) {
	switch {
	case len(r.plain) == preambleSize+4:
		return qmail.Timestamp(be.Uint32(r.plain[preambleSize:])), StatusOK
	case len(r.plain) == preambleSize && r.Command == CommandPing:
		return 0, StatusOK
	}
	return 0, StatusBadLength
}

// Wait asks for the Tells after a cursor.
type Wait struct {
	Cursor    qmail.Cursor
	NoPark    bool // Answer at once, even with nothing to list.
	HideAcked bool // Leave out what this device has acked.
	// MaxHold travels as whole seconds, rounded up. 0, or more than the server's maximum, means
	// that maximum.
	MaxHold time.Duration
	// MaxRecords of 0, or more than the server's maximum, means that maximum.
	MaxRecords int
}

const waitSize = 24

// Wait reads the body of a wait. MaxRecords comes back from 1 to MaxPageEntries.
func (r *Request) Wait() (Wait, Status) {
	if len(r.plain) != preambleSize+waitSize {
		return Wait{}, StatusBadLength
	}
	b := r.plain[preambleSize:]
	flags := b[16]
	if flags&^(flagNoPark|flagHideAcked) != 0 {
		return Wait{}, StatusBadField
	}
	w := Wait{
		Cursor:     qmail.Cursor(b),
		NoPark:     flags&flagNoPark != 0,
		HideAcked:  flags&flagHideAcked != 0,
		MaxHold:    time.Duration(be.Uint16(b[18:])) * time.Second,
		MaxRecords: int(be.Uint16(b[20:])),
	}
	if w.MaxRecords == 0 || w.MaxRecords > MaxPageEntries {
		w.MaxRecords = MaxPageEntries
	}
	return w, StatusOK
}

const (
	ackHeaderSize = 4
	ackEntrySize  = 20
)

// Acks appends the entries of an ack to dst.
func (r *Request) Acks(dst []qmail.Ack) ([]qmail.Ack, Status) {
	if len(r.plain) < preambleSize+ackHeaderSize {
		return dst, StatusBadLength
	}
	count := int(be.Uint16(r.plain[preambleSize:]))
	entries := r.plain[preambleSize+ackHeaderSize:]
	switch {
	case len(entries) != count*ackEntrySize:
		return dst, StatusBadLength
	case count < 1 || count > MaxAcks:
		return dst, StatusBadField
	}
	for i := range count {
		entry := entries[i*ackEntrySize:]
		dst = append(dst, qmail.Ack{GUID: qmail.GUID(entry), Version: qmail.Version(be.Uint32(entry[16:]))})
	}
	return dst, StatusOK
}
