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
	start := len(dst)
	dst = appendZeros(dst, HeaderSize+challengeSize)
	request := dst[start:]
	request[atVersion] = protocolVersion
	request[atRAIDA] = byte(raida)
	be.PutUint16(request[atCommand:], uint16(command))
	be.PutUint16(request[atCoinID:], coinID)
	request[atEncryption] = encryptionAES
	keyCoin.Append(request[:atKeyCoin])

	// The challenge follows the nonce, so one call fills both. It never fails.
	_, _ = rand.Read(request[atNonce : HeaderSize+atChallengeCRC])
	challenge := request[HeaderSize:]
	be.PutUint32(challenge[atChallengeCRC:], crc32.ChecksumIEEE(challenge[:atChallengeCRC]))
	return dst
}

// sealRequest finishes the request that starts at dst[start].
func sealRequest(dst []byte, start int, key qmail.AN) ([]byte, Call) {
	header := dst[start:]
	plain := dst[start+HeaderSize:]
	be.PutUint16(header[atBodySize:], uint16(len(plain)+len(terminator)))
	call := Call{exchange: Exchange{
		Command:       CommandOf(header),
		encryptedSize: uint16(len(plain)),
		raida:         qmail.RAIDA(header[atRAIDA]),
		nonce:         [nonceSize]byte(header[atNonce:]),
		key:           key,
	}}
	call.exchange.sign(plain)
	call.stream.cryptRequest(&call.exchange, plain)
	return append(dst, terminator...), call
}

// begin appends a header and a preamble.
func (c *Caller) begin(dst []byte, command Command) []byte {
	dst = beginRequest(dst, c.RAIDA, command, c.Mailbox)
	dst = appendZeros(dst, sessionIDSize)
	dst = be.AppendUint16(dst, coinID)
	dst = c.Mailbox.Append(dst)
	dst = append(dst, byte(c.Device))
	return append(dst, c.AN[:]...)
}

func (c *Caller) seal(dst []byte, start int) ([]byte, Call) {
	dst, call := sealRequest(dst, start, c.AN)
	call.exchange.continueReply = c.ContinueLegacyCounter
	return dst, call
}

// AppendEcho appends an encrypted Echo, whose reply proves that the server holds the AN.
func (c *Caller) AppendEcho(dst []byte) ([]byte, Call) {
	start := len(dst)
	dst = beginRequest(dst, c.RAIDA, CommandEcho, c.Mailbox)
	return c.seal(dst, start)
}

// AppendPing appends a Ping.
func (c *Caller) AppendPing(dst []byte, since qmail.Timestamp) ([]byte, Call) {
	start := len(dst)
	dst = c.begin(dst, CommandPing)
	dst = be.AppendUint32(dst, uint32(since))
	return c.seal(dst, start)
}

// AppendPeek appends a Peek.
func (c *Caller) AppendPeek(dst []byte, since qmail.Timestamp) ([]byte, Call) {
	start := len(dst)
	dst = c.begin(dst, CommandPeek)
	dst = be.AppendUint32(dst, uint32(since))
	return c.seal(dst, start)
}

// AppendBeaconStatus appends a beacon_status.
func (c *Caller) AppendBeaconStatus(dst []byte) ([]byte, Call) {
	start := len(dst)
	dst = c.begin(dst, CommandBeaconStatus)
	return c.seal(dst, start)
}

// AppendWait appends a wait.
func (c *Caller) AppendWait(dst []byte, w Wait) ([]byte, Call) {
	start := len(dst)
	dst = c.begin(dst, CommandWait)
	dst = append(dst, w.Cursor[:]...)
	dst = append(dst, bitIf(w.NoPark, flagNoPark)|bitIf(w.HideAcked, flagHideAcked))
	dst = appendZeros(dst, 1)
	dst = be.AppendUint16(dst, saturate[uint16](wholeSeconds(w.MaxHold)))
	dst = be.AppendUint16(dst, saturate[uint16](w.MaxRecords))
	dst = appendZeros(dst, 2)
	return c.seal(dst, start)
}

// AppendAck appends an ack. It panics if there are more than MaxAcks entries.
func (c *Caller) AppendAck(dst []byte, acks ...qmail.Ack) ([]byte, Call) {
	if len(acks) > MaxAcks {
		panic("wire: more than MaxAcks acks")
	}
	start := len(dst)
	dst = c.begin(dst, CommandAck)
	dst = be.AppendUint16(dst, uint16(len(acks)))
	dst = appendZeros(dst, 2)
	for _, ack := range acks {
		dst = append(dst, ack.GUID[:]...)
		dst = be.AppendUint32(dst, uint32(ack.Version))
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
	size := int(be.Uint32(header[atReplySize:]) & replySizeMask)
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
	signatureErr := c.checkSignature(header)
	reply := Reply{Status: Status(header[atStatus]), Signed: signatureErr == nil, RAIDA: qmail.RAIDA(header[atReplyRAIDA])}
	if !reply.Signed && !reply.Status.mayBeUnsigned() {
		return Reply{}, signatureErr
	}
	e := &c.exchange
	hasPayload := reply.Status == StatusOK && e.Command != CommandEcho && e.Command != CommandTell
	if !hasPayload {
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
	if size != bodySize {
		return fmt.Errorf("%w: it claims %d bytes, but %d came", ErrReply, size, bodySize)
	}
	echoesNonce := be.Uint16(header[atNonceEcho:]) == c.exchange.nonceEcho()
	if !echoesNonce && !refusedBeforeNonce(header) {
		return fmt.Errorf("%w: it does not echo the request's nonce", ErrReply)
	}
	return nil
}

// refusedBeforeNonce reports whether a reply echoes and signs nothing. That is how raidax refuses
// some headers, before it has read the nonce.
func refusedBeforeNonce(header []byte) bool {
	noEcho := be.Uint16(header[atNonceEcho:]) == 0
	noSignature := [challengeSize]byte(header[atSignature:]) == [challengeSize]byte{}
	return noEcho && noSignature && Status(header[atStatus]).mayBeUnsigned()
}

func (c *Call) checkSignature(header []byte) error {
	e := &c.exchange
	switch {
	case subtle.ConstantTimeCompare(header[atSignature:HeaderSize], e.signature[:]) != 1:
		return fmt.Errorf("%w: status %d has the wrong signature", ErrReply, header[atStatus])
	case qmail.RAIDA(header[atReplyRAIDA]) != e.raida:
		return fmt.Errorf("%w: it comes from RAIDA %d, not %d", ErrReply, header[atReplyRAIDA], e.raida)
	case Group(header[atReplyGroup]) != e.Command.Group():
		return fmt.Errorf("%w: it answers group %d, not %d", ErrReply, header[atReplyGroup], e.Command.Group())
	}
	return nil
}
