package wire

// Where the fields of a request's header start. docs/protocol.md has all the layouts as tables.
const (
	atVersion    = 0
	atSplit      = 1
	atRAIDA      = 2
	atShard      = 3
	atCommand    = 4
	atCoinID     = 6
	atEncryption = 16
	atKeyCoin    = 17
	atBodySize   = 22
	atNonce      = 24
)

// The values and sizes of those fields.
const (
	protocolVersion = 1
	maxShard        = 3
	coinID          = 6
	encryptionNone  = 0
	encryptionAES   = 1
	nonceSize       = 8
)

// Where the fields of a preamble start, in a request's plain body. It opens with the challenge:
// random bytes, and then their checksum.
const (
	atChallengeCRC = 12
	atMailboxCoin  = 24
	atMailbox      = 26
	atDevice       = 31
	atAN           = 32

	challengeSize = 16
	sessionIDSize = 8
	preambleSize  = 48
)

// Where the fields of a reply's header start.
const (
	atReplyRAIDA = 0
	atStatus     = 2
	atReplyGroup = 3
	atNonceEcho  = 6
	atReplySize  = 8
	atSignature  = 16

	replySizeMask = 0xFFFFFF // The size takes the last three of its four bytes.
)

// The flags of a wait, of a page, and of a page's entry.
const (
	flagNoPark    = 1 << 0
	flagHideAcked = 1 << 1

	flagTruncated     = 1 << 0
	flagCursorExpired = 1 << 1

	flagAcked = 1 << 0
)

// terminator ends every body, and is never encrypted.
const terminator = "\x3e\x3e"

// bitIf returns bit if the condition holds, and otherwise 0.
func bitIf(condition bool, bit byte) byte {
	if condition {
		return bit
	}
	return 0
}
