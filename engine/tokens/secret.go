package tokens

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	secretPrefix = "beacon_" // It lets people and scanners recognise a secret that has leaked.
	secretBytes  = 32
	hiddenSecret = "[secret]"
)

var (
	secretPattern = regexp.MustCompile(fmt.Sprintf(`^%s[0-9a-f]{%d}$`, secretPrefix, 2*secretBytes))
	errNoSecret   = fmt.Errorf("that is not a token: a token is %s and %d hex digits", secretPrefix, 2*secretBytes)
)

// Secret is what a token's holder presents. It prints, logs and marshals as a placeholder.
type Secret string

// NewSecret returns a random secret.
func NewSecret() Secret {
	var random [secretBytes]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return Secret(secretPrefix + hex.EncodeToString(random[:]))
}

// ParseSecret takes a secret as people save it: with spaces, line ends, quotes or a byte order mark
// around it, or in UTF-16. Its error never repeats the text.
func ParseSecret(text string) (Secret, error) {
	text, _, _ = transform.String(textunicode.BOMOverride(transform.Nop), text) // What it cannot decode becomes U+FFFD.
	text = strings.TrimFunc(text, isWrapping)
	if !secretPattern.MatchString(text) {
		return "", errNoSecret
	}
	return Secret(text), nil
}

func isWrapping(r rune) bool {
	const byteOrderMark = '\uFEFF'
	return unicode.IsSpace(r) || unicode.Is(unicode.Quotation_Mark, r) || r == byteOrderMark
}

// Reveal returns the secret itself.
func (s Secret) Reveal() string { return string(s) }

// Hash returns what is stored of the secret.
func (s Secret) Hash() Hash { return sha256.Sum256([]byte(s)) }

// Format prints the placeholder under every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hiddenSecret) }

// MarshalText returns the placeholder.
func (Secret) MarshalText() ([]byte, error) { return []byte(hiddenSecret), nil }

// Hash is the SHA-256 of a secret's text, prefix included.
type Hash [sha256.Size]byte

// MarshalText returns 64 hex digits.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText takes 64 hex digits. Its error does not repeat the text, which may be the secret.
func (h *Hash) UnmarshalText(text []byte) error {
	decoded, err := hex.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(h) {
		return errors.New("a token's hash must be 64 hex digits")
	}
	*h = Hash(decoded)
	return nil
}
