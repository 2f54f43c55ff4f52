package qmail

import "encoding/hex"

// Cursor is a position in one beacon's order of publication. It is opaque to clients, who store
// it and send it back. The zero Cursor stands before the oldest Tell.
type Cursor [16]byte

// IsZero reports whether the cursor stands before the oldest Tell.
func (c Cursor) IsZero() bool { return c == Cursor{} }

// String returns 32 lowercase hex digits.
func (c Cursor) String() string { return hex.EncodeToString(c[:]) }

// MarshalText writes the cursor as String does.
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads 32 hex digits in either case.
func (c *Cursor) UnmarshalText(text []byte) error { return decodeHex((*[16]byte)(c), text, "cursor") }
