package client

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/beacon/beacon/qmail"
)

// Server says where a beacon is. Its id picks the AN and is checked by the beacon.
type Server struct {
	RAIDA   qmail.RAIDA
	Address string // HOST:PORT
}

// basePort is that of RAIDA 0, by convention.
const basePort = 50000

var errRAIDA = fmt.Errorf("the RAIDA id must be a number from 0 to %d", qmail.RAIDACount-1)

// ParseServer reads ID=HOST:PORT. The id may be left out if the port is 50000 + id, and so may
// the port if the id is given.
func ParseServer(text string) (Server, error) {
	server, err := parseServer(strings.TrimSpace(text))
	if err != nil {
		return Server{}, fmt.Errorf("%q is not a server: %w", text, err)
	}
	return server, nil
}

func parseServer(text string) (Server, error) {
	idText, address, hasID := strings.Cut(text, "=")
	if !hasID {
		return serverByPort(text)
	}
	id, err := strconv.ParseUint(strings.TrimSpace(idText), 10, 8)
	if err != nil || id >= qmail.RAIDACount {
		return Server{}, errRAIDA
	}
	address = strings.TrimSpace(address)
	hasPort := strings.Contains(address, ":") && !strings.HasSuffix(address, "]")
	if !hasPort {
		address = fmt.Sprintf("%s:%d", address, basePort+id)
	}
	if _, err := portOf(address); err != nil {
		return Server{}, err
	}
	return Server{RAIDA: qmail.RAIDA(id), Address: address}, nil
}

// serverByPort takes the id from the address's port.
func serverByPort(address string) (Server, error) {
	port, err := portOf(address)
	if err != nil {
		return Server{}, err
	}
	if port < basePort || port >= basePort+qmail.RAIDACount {
		return Server{}, fmt.Errorf("port %d is not 50000 + a RAIDA id, so give the id too, like 11=%s", port, address)
	}
	return Server{RAIDA: qmail.RAIDA(port - basePort), Address: address}, nil
}

// portOf checks that an address is HOST:PORT.
func portOf(address string) (uint16, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(address, "/ ") {
		return 0, errors.New("write it as ID=HOST:PORT, like 11=127.0.0.1:50011")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port must be a number from 1 to 65535")
	}
	return uint16(port), nil
}

// UnmarshalText reads a server as ParseServer does.
func (s *Server) UnmarshalText(text []byte) (err error) {
	*s, err = ParseServer(string(text))
	return err
}

// MarshalText writes ID=HOST:PORT.
func (s Server) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d=%s", s.RAIDA, s.Address), nil
}

// String names the server for a person: "beacon 11 at 127.0.0.1:50011".
func (s Server) String() string { return fmt.Sprintf("beacon %d at %s", s.RAIDA, s.Address) }
