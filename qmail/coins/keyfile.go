package coins

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/beacon/beacon/qmail"
)

// Key is how a user holds a mailbox: its AN on each RAIDA. It prints without them.
type Key struct {
	Mailbox qmail.Mailbox
	ANs     [qmail.RAIDACount]qmail.AN
}

// Format prints the mailbox alone under every verb.
func (k Key) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "key of %s", k.Mailbox) }

// FileName is the name that the key's .key file must have, such as 000600000033FE.key.
func (k Key) FileName() string {
	return fmt.Sprintf("%04X%X.key", keyCoinID, k.Mailbox.Append(nil))
}

// FileContents returns the text of the key's .key file. Write it with mode 0600.
func (k Key) FileContents() []byte {
	var text []byte
	for _, an := range k.ANs {
		text = hex.AppendEncode(text, an[:])
		text = append(text, '\n')
	}
	return text
}

const (
	keyCoinID = 6
	// maxKeyFileSize is more than a .bin file takes with all the 65,535 coins that it can count.
	maxKeyFileSize = 32 << 20
	// maxTextKeySize is far more than the 25 lines of a .key file take.
	maxTextKeySize = 64 << 10
)

// The layout of a .bin file, up to the end of its first coin.
const (
	binFormat       = 9 // The first byte.
	binCoinIDAt     = 2
	binEncryptionAt = 5
	binCountAt      = 6
	binHeaderSize   = 32
	binMailboxAt    = binHeaderSize + 2
	binANsAt        = binMailboxAt + qmail.MailboxSize
	binKeyEnd       = binANsAt + qmail.RAIDACount*anSize
)

var errKeyFileSize = errors.New("it is too large, since a .key file has at most 64 KiB and a .bin file 32 MiB; check that it is the mailbox's key")

// ReadKey reads a key file in either format: see [ParseKey].
func ReadKey(path string) (Key, error) {
	f, err := os.Open(path)
	if err != nil {
		return Key{}, fmt.Errorf("cannot read the key file: %w", err)
	}
	defer f.Close()
	contents, err := io.ReadAll(io.LimitReader(f, maxKeyFileSize+1))
	if err != nil {
		return Key{}, fmt.Errorf("cannot read the key file: %w", err)
	}
	return ParseKey(path, contents)
}

// ParseKey reads the contents of the key file called name, and tells the format from them.
//
// A .key file is 25 lines of 32 hex digits, and its name gives the mailbox. It may be UTF-8 or
// UTF-16, with any line ends, letter case, spaces and blank lines. A .bin file is CloudCoin
// format 9, unencrypted, and its first coin is the mailbox. They may have up to 64 KiB and
// 32 MiB. No error quotes the contents.
func ParseKey(name string, contents []byte) (Key, error) {
	key, err := parseKey(filepath.Base(name), contents)
	if err != nil {
		return Key{}, fmt.Errorf("key file %s: %w", name, err)
	}
	return key, nil
}

func parseKey(name string, contents []byte) (Key, error) {
	text := decodeKeyText(contents[:min(len(contents), maxTextKeySize)])
	isText := !strings.ContainsFunc(text, isBinary)
	switch {
	case len(contents) == 0:
		return Key{}, errors.New("it is empty; copy it again from the original")
	case len(contents) > maxKeyFileSize, isText && len(contents) > maxTextKeySize:
		return Key{}, errKeyFileSize
	case isText:
		return parseTextKey(name, text)
	case contents[0] == binFormat:
		return parseBinKey(contents)
	}
	return Key{}, errors.New("it is neither 25 lines of hex digits nor a CloudCoin file of format 9; if it is encrypted or packed, export a plain copy")
}

func isBinary(r rune) bool { return r < ' ' && !unicode.IsSpace(r) }

// decodeKeyText undoes what tools on Windows do: they save UTF-16, and append a Ctrl-Z.
func decodeKeyText(b []byte) string {
	// It never fails, since what it cannot decode becomes U+FFFD. So does a lone byte that was
	// appended to UTF-16.
	text, _, _ := transform.Bytes(textunicode.BOMOverride(transform.Nop), b)
	text = bytes.TrimSuffix(text, []byte("\ufffd"))
	return strings.TrimSuffix(string(text), "\x1a")
}

func parseTextKey(name, text string) (Key, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	var ans []qmail.AN
	for i, line := range strings.Split(text, "\n") {
		digits := strings.Map(dropInvisible, line)
		if digits == "" {
			continue
		}
		an, err := parseAN(digits)
		if err != nil {
			return Key{}, fmt.Errorf("line %d %w; a .key file is %d lines of 32 hex digits and nothing else", i+1, err, qmail.RAIDACount)
		}
		ans = append(ans, an)
	}
	switch {
	case len(ans) < qmail.RAIDACount:
		return Key{}, fmt.Errorf("it is short, with %d of %d lines; copy it again from the original", len(ans), qmail.RAIDACount)
	case len(ans) > qmail.RAIDACount:
		return Key{}, fmt.Errorf("it has %d lines, not %d; keep one mailbox in a file", len(ans), qmail.RAIDACount)
	}
	mailbox, err := mailboxOfKeyName(name)
	if err != nil {
		return Key{}, err
	}
	return Key{Mailbox: mailbox, ANs: [qmail.RAIDACount]qmail.AN(ans)}, nil
}

// dropInvisible removes spaces, byte-order marks and zero-width characters.
func dropInvisible(r rune) rune {
	if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
		return -1
	}
	return r
}

func parseAN(digits string) (qmail.AN, error) {
	b, err := hex.DecodeString(digits)
	switch {
	case errors.As(err, new(hex.InvalidByteError)):
		return qmail.AN{}, errors.New("holds something other than hex digits")
	case len(digits) < 32:
		return qmail.AN{}, fmt.Errorf("is short, with %d hex digits", len(digits))
	case len(digits) > 32:
		return qmail.AN{}, fmt.Errorf("is long, with %d hex digits", len(digits))
	}
	return qmail.AN(b), nil
}

// mailboxOfKeyName reads the 14 hex digits that start a name. What follows them is ignored,
// since copying a file tends to add " (1)" or ".txt".
func mailboxOfKeyName(name string) (qmail.Mailbox, error) {
	const restore = "give it back its name of 14 hex digits (0006, denomination, serial), like 000600000033FE.key for 51.254@bit"
	rest := strings.TrimLeft(name, "0123456789abcdefABCDEF")
	b, err := hex.DecodeString(name[:len(name)-len(rest)])
	if err != nil || len(b) != 2+qmail.MailboxSize {
		return qmail.Mailbox{}, errors.New("it was renamed, and only a .key file's name says which mailbox it opens; " + restore)
	}
	mailbox, err := keyMailbox(b, b[2:])
	if err != nil {
		return qmail.Mailbox{}, fmt.Errorf("by its name %w; if it was renamed, %s", err, restore)
	}
	return mailbox, nil
}

func keyMailbox(coinID, coin []byte) (qmail.Mailbox, error) {
	id := binary.BigEndian.Uint16(coinID)
	mailbox := qmail.DecodeMailbox(coin)
	switch {
	case id != keyCoinID:
		return qmail.Mailbox{}, fmt.Errorf("it has coin id %d, and a mailbox has %d", id, keyCoinID)
	case !mailbox.Denomination.Valid():
		return qmail.Mailbox{}, fmt.Errorf("it has denomination %d, which does not exist", mailbox.Denomination)
	}
	return mailbox, nil
}

func parseBinKey(b []byte) (Key, error) {
	switch {
	case len(b) >= binHeaderSize && b[binEncryptionAt] != 0:
		return Key{}, errors.New("it is encrypted; export the coin from your wallet without a password")
	case len(b) >= binHeaderSize && binary.BigEndian.Uint16(b[binCountAt:]) == 0:
		return Key{}, errors.New("it holds no coin; export the mailbox's coin from your wallet again")
	case len(b) < binKeyEnd:
		return Key{}, fmt.Errorf("it is short, with %d of the %d bytes that one coin takes; copy it again from the original", len(b), binKeyEnd)
	}
	mailbox, err := keyMailbox(b[binCoinIDAt:], b[binMailboxAt:])
	if err != nil {
		return Key{}, fmt.Errorf("%w; export the mailbox's coin from your wallet again", err)
	}
	key := Key{Mailbox: mailbox}
	for i := range key.ANs {
		key.ANs[i] = qmail.AN(b[binANsAt+i*anSize:])
	}
	return key, nil
}
