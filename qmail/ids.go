package qmail

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
)

// RAIDA is the id of one server of the network.
type RAIDA uint8

// RAIDACount is the number of servers; their ids start at 0.
const RAIDACount = 25

// Device tells a mailbox's clients apart. All 256 values are valid and none is special.
type Device uint8

// Version counts the edits of a Tell on one beacon, from 1.
type Version uint32

// Timestamp is a sender's clock in Unix seconds. Nothing checks it, so it never decides order
// in group 22.
type Timestamp uint32

// GUID identifies a Tell through all its versions.
type GUID [16]byte

// NewGUID returns a random GUID.
func NewGUID() (g GUID) {
	_, _ = rand.Read(g[:]) // It never fails.
	return g
}

// String returns 32 lowercase hex digits.
func (g GUID) String() string { return hex.EncodeToString(g[:]) }

// MarshalText writes the GUID as String does.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads 32 hex digits in either case, with or without dashes.
func (g *GUID) UnmarshalText(text []byte) error { return decodeHex((*[16]byte)(g), text, "GUID") }

// Ack names the exact version of a Tell that a device has stored.
type Ack struct {
	GUID    GUID
	Version Version
}

// AckResult is a beacon's answer to one Ack. The values are those on the wire.
type AckResult uint8

// The answers to an Ack.
const (
	Acked        AckResult = 0 // Recorded, now or before.
	NoSuchTell   AckResult = 1 // The mailbox does not hold the GUID.
	OtherVersion AckResult = 2 // The Tell has another version; nothing was recorded.
)

// AN is a coin's secret on one RAIDA. It is money as well as a password, so it prints and
// marshals as a placeholder.
type AN [16]byte

const hiddenSecret = "[secret]"

// Equal compares two ANs in constant time.
func (a AN) Equal(b AN) bool { return subtle.ConstantTimeCompare(a[:], b[:]) == 1 }

// Format prints the placeholder under every verb.
func (AN) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hiddenSecret) }

// MarshalText returns the placeholder.
func (AN) MarshalText() ([]byte, error) { return []byte(hiddenSecret), nil }

func decodeHex(into *[16]byte, text []byte, what string) error {
	b, err := hex.DecodeString(strings.ReplaceAll(strings.TrimSpace(string(text)), "-", ""))
	if err != nil || len(b) != len(into) {
		return fmt.Errorf("%q is not a %s: it must be 32 hex digits", text, what)
	}
	*into = [16]byte(b)
	return nil
}
