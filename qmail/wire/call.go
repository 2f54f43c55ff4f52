package wire

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/beacon/beacon/qmail"
)

// Caller builds the requests of one device to one server, encrypted under its mailbox's AN.
type Caller struct {
	RAIDA   qmail.RAIDA
	Mailbox qmail.Mailbox
	Device  qmail.Device
	AN      qmail.AN
	// ContinueLegacyCounter must match the server's: see [Server].
	ContinueLegacyCounter bool
}

// Call is what a client keeps of a request in order to open its reply.
type Call struct {
	exchange Exchange
	stream   keystream
}

// Format prints the command alone under every verb, because the rest is secret.
func (c Call) Format(f fmt.State, verb rune) { c.exchange.Format(f, verb) }

// beginRequest appends a header and a challenge.
func beginRequest(dst []byte, raida qmail.RAIDA, command Command, keyCoin qmail.Mailbox) []byte {
	dst = be.AppendUint16(append(dst, 1, 0, byte(raida), 0), uint16(command))
	dst = append(dst, 0, coinID, 0, 0, 0, 0, 0, 0, 0, 0, 1)
	dst = appendZeros(keyCoin.Append(dst), 2+8+12)
	_, _ = rand.Read(dst[len(dst)-8-12:]) // The nonce and the challenge. It never fails.
	return be.AppendUint32(dst, crc32.ChecksumIEEE(dst[len(dst)-12:]))
}

// sealRequest finishes the request that starts at dst[start].
func sealRequest(dst []byte, start int, key qmail.AN) ([]byte, Call) {
	header, plain := dst[start:], dst[start+HeaderSize:]
	be.PutUint16(header[22:], uint16(len(plain)+len(terminator)))
	call := Call{exchange: Exchange{
		Command: CommandOf(header), encryptedSize: uint16(len(plain)),
		raida: qmail.RAIDA(header[2]), nonce: [8]byte(header[24:]), key: key,
	}}
	call.exchange.sign(plain)
	call.stream.cryptRequest(&call.exchange, plain)
	return append(dst, terminator...), call
}

// begin appends a header and a preamble.
func (c *Caller) begin(dst []byte, command Command) []byte {
	dst = appendZeros(beginRequest(dst, c.RAIDA, command, c.Mailbox), 8)
	dst = c.Mailbox.Append(append(dst, 0, coinID))
	return append(append(dst, byte(c.Device)), c.AN[:]...)
}

func (c *Caller) seal(dst []byte, start int) ([]byte, Call) {
	dst, call := sealRequest(dst, start, c.AN)
	call.exchange.continueReply = c.ContinueLegacyCounter
	return dst, call
}

// AppendEcho appends an encrypted Echo, whose reply proves that the server holds the AN.
func (c *Caller) AppendEcho(dst []byte) ([]byte, Call) {
	return c.seal(beginRequest(dst, c.RAIDA, CommandEcho, c.Mailbox), len(dst))
}

// AppendPing appends a Ping.
func (c *Caller) AppendPing(dst []byte, since qmail.Timestamp) ([]byte, Call) {
	return c.seal(be.AppendUint32(c.begin(dst, CommandPing), uint32(since)), len(dst))
}

// AppendPeek appends a Peek.
func (c *Caller) AppendPeek(dst []byte, since qmail.Timestamp) ([]byte, Call) {
	return c.seal(be.AppendUint32(c.begin(dst, CommandPeek), uint32(since)), len(dst))
}

// AppendBeaconStatus appends a beacon_status.
func (c *Caller) AppendBeaconStatus(dst []byte) ([]byte, Call) {
	return c.seal(c.begin(dst, CommandBeaconStatus), len(dst))
}

// AppendWait appends a wait.
func (c *Caller) AppendWait(dst []byte, w Wait) ([]byte, Call) {
	start := len(dst)
	dst = append(append(c.begin(dst, CommandWait), w.Cursor[:]...), flags(w.NoPark, w.HideAcked), 0)
	dst = be.AppendUint16(dst, saturate[uint16](wholeSeconds(w.MaxHold)))
	dst = be.AppendUint16(dst, saturate[uint16](w.MaxRecords))
	return c.seal(append(dst, 0, 0), start)
}

// AppendAck appends an ack. It panics if there are more than MaxAcks entries.
func (c *Caller) AppendAck(dst []byte, acks ...qmail.Ack) ([]byte, Call) {
	if len(acks) > MaxAcks {
		panic("wire: more than MaxAcks acks")
	}
	start := len(dst)
	dst = append(be.AppendUint16(c.begin(dst, CommandAck), uint16(len(acks))), 0, 0)
	for _, ack := range acks {
		dst = be.AppendUint32(append(dst, ack.GUID[:]...), uint32(ack.Version))
	}
	return c.seal(dst, start)
}

// ErrReply is wrapped by every error that says why a reply cannot be believed.
var ErrReply = errors.New("malformed reply")

// ReplySize reads from a reply's first HeaderSize bytes how many more follow.
func ReplySize(header []byte) (int, error) {
	if len(header) < HeaderSize {
		return 0, fmt.Errorf("%w: a header of %d bytes", ErrReply, len(header))
	}
	size := int(be.Uint32(header[8:]) & 0xFFFFFF)
	if size > MaxReplySize {
		return 0, fmt.Errorf("%w: it claims %d bytes, more than %d", ErrReply, size, MaxReplySize)
	}
	return size, nil
}

// Reply is a server's checked answer.
type Reply struct {
	Status  Status
	Signed  bool        // The server proved that it holds the key. Only some refusals can lack this.
	RAIDA   qmail.RAIDA // The server's id, which differs from the request's under StatusWrongRAIDA.
	Payload []byte      // Decrypted, without gap or terminator. Only StatusOK has one.
}

// Open checks that a header and the ReplySize bytes after it answer this call, and decrypts body
// in place. A refusal is a Reply, not an error. Every status must be signed, except those that
// a server can give before it has read the challenge.
func (c *Call) Open(header, body []byte) (Reply, error) {
	if err := c.checkHeader(header, len(body)); err != nil {
		return Reply{}, err
	}
	e, unsigned := &c.exchange, c.checkSignature(header)
	reply := Reply{Status: Status(header[2]), Signed: unsigned == nil, RAIDA: qmail.RAIDA(header[0])}
	if !reply.Signed && !reply.Status.mayBeUnsigned() {
		return Reply{}, unsigned
	}
	if reply.Status != StatusOK || e.Command == CommandEcho || e.Command == CommandTell {
		if len(body) > 0 {
			return Reply{}, fmt.Errorf("%w: status %d to %s has no payload, but %d bytes came", ErrReply, reply.Status, e.Command, len(body))
		}
		return reply, nil
	}
	end := len(body) - len(terminator)
	switch {
	case end < e.gap():
		return Reply{}, fmt.Errorf("%w: %d bytes are too few to answer %s", ErrReply, len(body), e.Command)
	case string(body[end:]) != terminator:
		return Reply{}, fmt.Errorf("%w: it does not end in 3E 3E", ErrReply)
	}
	reply.Payload = body[e.gap():end:end]
	c.stream.cryptReply(e, reply.Payload)
	return reply, nil
}

func (c *Call) checkHeader(header []byte, bodySize int) error {
	size, err := ReplySize(header)
	if err != nil {
		return err
	}
	// raidax refuses some headers before it has read the nonce, and then echoes and signs nothing.
	refusedEarly := Status(header[2]).mayBeUnsigned() && be.Uint16(header[6:]) == 0 && [challengeSize]byte(header[16:]) == [challengeSize]byte{}
	switch e := &c.exchange; {
	case size != bodySize:
		return fmt.Errorf("%w: it claims %d bytes, but %d came", ErrReply, size, bodySize)
	case !refusedEarly && (header[6] != e.nonce[6] || header[7] != e.nonce[7]):
		return fmt.Errorf("%w: it does not echo the request's nonce", ErrReply)
	}
	return nil
}

func (c *Call) checkSignature(header []byte) error {
	switch e := &c.exchange; {
	case subtle.ConstantTimeCompare(header[16:HeaderSize], e.signature[:]) != 1:
		return fmt.Errorf("%w: status %d has the wrong signature", ErrReply, header[2])
	case qmail.RAIDA(header[0]) != e.raida:
		return fmt.Errorf("%w: it comes from RAIDA %d, not %d", ErrReply, header[0], e.raida)
	case Group(header[3]) != e.Command.Group():
		return fmt.Errorf("%w: it answers group %d, not %d", ErrReply, header[3], e.Command.Group())
	}
	return nil
}
