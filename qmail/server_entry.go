package qmail

import (
	"encoding/binary"
	"net/netip"
)

// ServerEntry names a storage server, which holds one stripe of each file. A beacon never reads
// these entries; the recipient's client does, to download the mail.
type ServerEntry struct {
	Stripe     uint8
	StripeType StripeType
	RAIDA      RAIDA
	// Address is the zero value if the sender gave none. The entry has no room for an IPv6 zone.
	Address netip.AddrPort
	// Reserved is the seven bytes before the address and the four after it. Clients send zeros.
	// They are kept so that any entry can be written back as it came.
	Reserved [reservedBeforeAddress + reservedAfterAddress]byte
}

// StripeType says what a stripe holds.
type StripeType uint8

// The types of stripe. The values are those on the wire.
const (
	StripeData   StripeType = 0
	StripeParity StripeType = 1
)

// The layout of a server entry.
const (
	serverAtStripe     = 0
	serverAtStripeType = 1
	serverAtRAIDA      = 2
	serverAtReserved   = 3
	serverAtIP         = 10
	serverAtPort       = 26
	serverAtPadding    = 28

	reservedBeforeAddress = serverAtIP - serverAtReserved
	reservedAfterAddress  = ServerEntrySize - serverAtPadding
)

// ParseServerEntry reads an entry. Any bytes are one, and Bytes gives them back.
func ParseServerEntry(b [ServerEntrySize]byte) ServerEntry {
	entry := ServerEntry{
		Stripe:     b[serverAtStripe],
		StripeType: StripeType(b[serverAtStripeType]),
		RAIDA:      RAIDA(b[serverAtRAIDA]),
	}
	copy(entry.Reserved[:], b[serverAtReserved:serverAtIP])
	copy(entry.Reserved[reservedBeforeAddress:], b[serverAtPadding:])

	ip := [16]byte(b[serverAtIP:serverAtPort])
	port := binary.BigEndian.Uint16(b[serverAtPort:])
	hasAddress := ip != [16]byte{} || port != 0
	if hasAddress {
		entry.Address = netip.AddrPortFrom(netip.AddrFrom16(ip).Unmap(), port)
	}
	return entry
}

// Bytes returns the entry as a record holds it.
func (e ServerEntry) Bytes() [ServerEntrySize]byte {
	var b [ServerEntrySize]byte
	b[serverAtStripe] = e.Stripe
	b[serverAtStripeType] = byte(e.StripeType)
	b[serverAtRAIDA] = byte(e.RAIDA)
	copy(b[serverAtReserved:serverAtIP], e.Reserved[:])
	copy(b[serverAtPadding:], e.Reserved[reservedBeforeAddress:])

	ip := e.Address.Addr().As16() // This maps IPv4, and gives zeros for no address.
	copy(b[serverAtIP:], ip[:])
	binary.BigEndian.PutUint16(b[serverAtPort:], e.Address.Port())
	return b
}
