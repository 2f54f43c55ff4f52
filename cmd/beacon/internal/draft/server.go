package draft

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"

	"github.com/beacon/beacon/qmail"
)

// Server is RAIDA[:STRIPE_TYPE][@IP:PORT], or RAIDA:STRIPE_TYPE:REST with the rest of the entry in
// hex. Unless JSON gives its stripe, that is its index in the list.
type Server struct {
	entry  qmail.ServerEntry
	stripe *uint8
}

// restSize is what follows the stripe, its type and the RAIDA id in a server's entry.
const restSize = qmail.ServerEntrySize - 3

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Server) UnmarshalText(text []byte) error {
	fields, address, hasAddress := strings.Cut(string(text), "@")
	if hasAddress && address == "" {
		return errors.New("a storage server's address is missing after the @")
	}
	raida, stripeType, rest := splitInThree([]byte(fields))
	return s.parse(raida, stripeType, rest, address)
}

func (s *Server) parse(raida, stripeType, rest, address string) error {
	if rest != "" && address != "" {
		return errors.New("give a storage server's address or the rest of its entry in hex, but not both, since the rest holds the address")
	}
	if err := s.parseRest(rest); err != nil {
		return err
	}
	if err := parseNumber(&s.entry.RAIDA, raida, "a storage server's RAIDA id", qmail.RAIDACount-1); err != nil {
		return err
	}
	if err := s.parseStripeType(stripeType); err != nil {
		return err
	}
	if address == "" {
		return nil
	}
	return s.parseAddress(address)
}

// parseRest replaces the whole entry, so it comes before the other fields.
func (s *Server) parseRest(text string) error {
	rest, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(rest) > restSize {
		return fmt.Errorf("the rest of a server's entry must be up to %d bytes in hex", restSize)
	}
	var entry [qmail.ServerEntrySize]byte
	copy(entry[len(entry)-restSize:], rest)
	s.entry = qmail.ParseServerEntry(entry)
	return nil
}

func (s *Server) parseStripeType(text string) error {
	switch normalName(text) {
	case "", "data":
		s.entry.StripeType = qmail.StripeData
	case "parity":
		s.entry.StripeType = qmail.StripeParity
	default:
		if parseNumber(&s.entry.StripeType, text, "", math.MaxUint8) != nil {
			return fmt.Errorf("%q is not a stripe type: write data, parity or a number from 0 to 255", text)
		}
	}
	return nil
}

func (s *Server) parseAddress(text string) error {
	address, err := netip.ParseAddrPort(strings.TrimSpace(text))
	if err != nil || address.Addr().Zone() != "" {
		return fmt.Errorf("%q is not a storage server's address: write IP:PORT, like 192.0.2.3:50003, since a record has no room for a name or a zone", text)
	}
	s.entry.Address = address
	return nil
}
