package qmail

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Locker is the code of a locker: one that downloads mail, or one that holds a fee. Whoever knows
// it can open the locker, so it prints and marshals as a placeholder. Zeros mean none.
type Locker [16]byte

// ParseLocker reads a code as wallets show it, up to 16 characters that are sent as they stand
// and padded with zeros, or the 16 bytes as 32 hex digits. Its error does not quote the code.
func ParseLocker(code string) (l Locker, err error) {
	code = strings.TrimSpace(code)
	if b, err := hex.DecodeString(code); err == nil && len(b) == len(l) {
		return Locker(b), nil
	}
	switch {
	case code == "" || code == hiddenSecret:
		return l, errors.New("the locker code is missing")
	case strings.ContainsFunc(code, func(r rune) bool { return r <= ' ' || r > '~' }):
		return l, errors.New("the locker code has a space or a character that is not ASCII, such as a long dash; type it again")
	case len(code) > len(l):
		return l, fmt.Errorf("the locker code has %d characters; it must have at most 16, or be 32 hex digits", len(code))
	}
	copy(l[:], code)
	return l, nil
}

// IsZero reports whether there is no code.
func (l Locker) IsZero() bool { return l == Locker{} }

// Format prints the placeholder under every verb.
func (Locker) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hiddenSecret) }

// MarshalText returns the placeholder.
func (Locker) MarshalText() ([]byte, error) { return []byte(hiddenSecret), nil }

// UnmarshalText reads a code as ParseLocker does.
func (l *Locker) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLocker(string(text))
	return err
}
