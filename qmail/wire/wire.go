// Package wire turns a beacon's packets into values and back, with no I/O and no state.
//
// A server reads a request in steps, each of which returns a [Status], and answers the first
// one that is not [StatusOK] with [Request.AppendStatus]:
//
//	req, status := server.ParseHeader(header) // then look up the AN of req.KeyCoin
//	status = req.Open(body, an)               // decrypts in place
//	who, status := req.Preamble()             // then check who.AN
//	wait, status := req.Wait()                // or Tell, Since, BeaconStatus, Acks
//	out = req.AppendPage(out, &page, spent)   // or AppendList, AppendInfo, AppendAckResults
//
// A client builds a request with a [Caller] and keeps the [Call] to check the reply:
//
//	out, call := caller.AppendWait(out, wait)
//	size, err := wire.ReplySize(header)       // then read that many more bytes
//	reply, err := call.Open(header, body)     // decrypts in place
//	err = wire.ParsePage(reply.Payload, wait.Cursor, &page)
//
// Encoders append to the caller's buffer, and what decoders return shares their input's memory.
// docs/protocol.md has the byte layouts.
package wire

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"

	"github.com/beacon/beacon/qmail"
)

// The protocol's limits.
const (
	HeaderSize     = 32      // Of a request and of a reply.
	MaxReplySize   = 1 << 20 // Of what follows a reply's header.
	MaxRecipients  = 255     // In one Tell.
	MaxListRecords = 255     // In a reply to Ping or Peek.
	MaxPageEntries = 4096    // In a reply to wait.
	MaxAcks        = 1024    // In one ack.
)

var be = binary.BigEndian

// Command is a command group in the high byte and a command's code in the low one.
type Command uint16

// The commands of a beacon.
const (
	CommandEcho         Command = 0
	CommandTell         Command = 6<<8 | 71
	CommandPing         Command = 6<<8 | 72
	CommandPeek         Command = 6<<8 | 73
	CommandBeaconStatus Command = 22<<8 | 1
	CommandWait         Command = 22<<8 | 2
	CommandAck          Command = 22<<8 | 3
)

// Group is a family of commands.
type Group uint8

// The groups that a beacon serves.
const (
	GroupEcho   Group = 0
	GroupQMail  Group = 6
	GroupBeacon Group = 22
)

// CommandOf reads the command from the first six bytes of any RAIDA request, checking nothing.
func CommandOf(request []byte) Command { return Command(be.Uint16(request[atCommand:])) }

// Group is the command's family.
func (c Command) Group() Group { return Group(c >> 8) }

// Legacy reports whether the command is Ping or Peek.
func (c Command) Legacy() bool { return c == CommandPing || c == CommandPeek }

// String returns a name such as "beacon_status", or "GROUP/CODE" for another server's command.
func (c Command) String() string {
	if name := c.name(); name != "" {
		return name
	}
	return fmt.Sprintf("%d/%d", c.Group(), byte(c))
}

func (c Command) name() string {
	switch c {
	case CommandEcho:
		return "echo"
	case CommandTell:
		return "tell"
	case CommandPing:
		return "ping"
	case CommandPeek:
		return "peek"
	case CommandBeaconStatus:
		return "beacon_status"
	case CommandWait:
		return "wait"
	case CommandAck:
		return "ack"
	}
	return ""
}

// Exchange is all that must be remembered of a request to answer it. It is small and holds no
// pointer, so a parked poll keeps this alone and calls [Exchange.Resume] when it wakes.
type Exchange struct {
	Command Command

	encryptedSize uint16 // The request's body without its terminator.
	raida         qmail.RAIDA
	continueReply bool
	nonce         [nonceSize]byte
	key           qmail.AN
	signature     [challengeSize]byte // Zero until the challenge has passed.
}

// Format prints the command alone under every verb, because the rest is secret.
func (e Exchange) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "%s request", e.Command) }

func (e *Exchange) sign(challenge []byte) {
	for i := range e.signature {
		e.signature[i] = challenge[i] ^ e.key[i]
	}
}

// nonceEcho is the part of the nonce that a reply repeats.
func (e *Exchange) nonceEcho() uint16 { return be.Uint16(e.nonce[nonceSize-2:]) }

// gap is the number of zero bytes that keep a group 22 payload off the request's keystream.
func (e *Exchange) gap() int {
	if e.Command.Group() == GroupBeacon {
		return int(e.encryptedSize)
	}
	return 0
}

// keystream carries an exchange's AES state from the request to its reply.
type keystream struct {
	block cipher.Block
	rest  cipher.Stream // Stands at the end of the request; nil once a reply has used it.
}

func (k *keystream) cryptRequest(e *Exchange, body []byte) {
	k.rest = k.from(e, 0)
	k.rest.XORKeyStream(body, body)
}

// cryptReply encrypts or decrypts a payload, gap left out, in place.
func (k *keystream) cryptReply(e *Exchange, payload []byte) {
	stream := k.rest
	switch {
	case e.Command.Legacy() && e.continueReply:
		blocksUsed := (int(e.encryptedSize) + aes.BlockSize - 1) / aes.BlockSize
		stream = k.from(e, blocksUsed*aes.BlockSize)
	case e.gap() == 0 || stream == nil:
		stream = k.from(e, e.gap())
	}
	k.rest = nil
	stream.XORKeyStream(payload, payload)
}

// from returns the exchange's keystream without its first skip bytes.
func (k *keystream) from(e *Exchange, skip int) cipher.Stream {
	if k.block == nil {
		key := e.key
		k.block, _ = aes.NewCipher(key[:]) // Only a key of another length fails.
	}
	var counter [aes.BlockSize]byte
	copy(counter[:], e.nonce[:])
	be.PutUint64(counter[nonceSize:], uint64(skip/aes.BlockSize))
	stream := cipher.NewCTR(k.block, counter[:])
	if withinBlock := skip % aes.BlockSize; withinBlock > 0 {
		scratch := counter[:withinBlock] // NewCTR has copied it.
		stream.XORKeyStream(scratch, scratch)
	}
	return stream
}

func appendZeros(b []byte, n int) []byte { return append(b, make([]byte, n)...) }

// saturate returns the value of T that is nearest to n.
func saturate[T uint16 | uint32, N ~int | ~int64](n N) T {
	return T(min(max(int64(n), 0), int64(^T(0))))
}
