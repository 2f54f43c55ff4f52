// Package qmail holds the words of the QMail protocol: mailboxes, Tells and their records,
// devices and cursors. It does no I/O, and every other package of Beacon speaks in its types.
package qmail

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Denomination is the value class of a coin.
type Denomination int8

// The denominations that exist.
const (
	MinDenomination Denomination = -8
	MaxDenomination Denomination = 6
)

// Valid reports whether the denomination exists.
func (d Denomination) Valid() bool { return d >= MinDenomination && d <= MaxDenomination }

// Serial numbers a coin within its denomination.
type Serial uint32

// Mailbox names the coin that a user sends and receives mail as.
type Mailbox struct {
	Denomination Denomination
	Serial       Serial
}

// MailboxSize is the length of a mailbox in packets and on disk.
const MailboxSize = 5

// domains names denominations 0 to 4 in an address.
var domains = []string{"bit", "byte", "kilo", "mega", "giga"}

// DecodeMailbox reads the first MailboxSize bytes of b.
func DecodeMailbox(b []byte) Mailbox {
	return Mailbox{Denomination(b[0]), Serial(binary.BigEndian.Uint32(b[1:]))}
}

// Append adds the mailbox's MailboxSize bytes to b.
func (m Mailbox) Append(b []byte) []byte {
	b = append(b, byte(m.Denomination))
	return binary.BigEndian.AppendUint32(b, uint32(m.Serial))
}

// String returns the address as people write it, "51.254@bit", or as "-2:13310" for a
// denomination that has no name.
func (m Mailbox) String() string {
	if m.Denomination < 0 || int(m.Denomination) >= len(domains) {
		return fmt.Sprintf("%d:%d", m.Denomination, m.Serial)
	}
	var parts []string
	for shift := 24; shift >= 0; shift -= 8 {
		if m.Serial>>shift != 0 || shift == 0 {
			parts = append(parts, strconv.Itoa(int(byte(m.Serial>>shift))))
		}
	}
	return strings.Join(parts, ".") + "@" + domains[m.Denomination]
}

// ParseMailbox reads an address in either notation, "51.254@bit" or "0:13310", in any letter
// case and with any space around it.
func ParseMailbox(address string) (Mailbox, error) {
	m, err := parseMailbox(strings.ToLower(strings.TrimSpace(address)))
	if err != nil {
		return Mailbox{}, fmt.Errorf("%q is not a mailbox address: %w", address, err)
	}
	return m, nil
}

func parseMailbox(text string) (Mailbox, error) {
	if serial, domain, ok := strings.Cut(text, "@"); ok {
		return parseDotted(serial, domain)
	}
	if denomination, serial, ok := strings.Cut(text, ":"); ok {
		return parseNumeric(denomination, serial)
	}
	return Mailbox{}, errors.New("write it as 51.254@bit, or as DENOMINATION:SERIAL like 0:13310")
}

func parseDotted(serial, domain string) (Mailbox, error) {
	denomination := slices.Index(domains, domain)
	if denomination < 0 {
		return Mailbox{}, errors.New("the part after @ must be bit, byte, kilo, mega or giga")
	}
	m := Mailbox{Denomination: Denomination(denomination)}
	for i, part := range strings.Split(serial, ".") {
		n, err := strconv.ParseUint(part, 10, 8)
		if err != nil || i >= 4 {
			return Mailbox{}, errors.New("the part before @ must be one to four numbers from 0 to 255, joined by dots")
		}
		m.Serial = m.Serial<<8 | Serial(n)
	}
	return m, nil
}

func parseNumeric(denomination, serial string) (Mailbox, error) {
	d, err := strconv.ParseInt(denomination, 10, 8)
	if err != nil || !Denomination(d).Valid() {
		return Mailbox{}, fmt.Errorf("the denomination must be a number from %d to %d", MinDenomination, MaxDenomination)
	}
	s, err := strconv.ParseUint(serial, 10, 32)
	if err != nil {
		return Mailbox{}, errors.New("the serial must be a number from 0 to 4294967295")
	}
	return Mailbox{Denomination(d), Serial(s)}, nil
}

// MarshalText writes the address as String does.
func (m Mailbox) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads an address as ParseMailbox does.
func (m *Mailbox) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMailbox(string(text))
	return err
}
