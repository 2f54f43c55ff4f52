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
	id, err := strconv.ParseUint(strings.TrimSpace(idText), 10, 8)
	switch address = strings.TrimSpace(address); {
	case !hasID:
		address = text
	case err != nil || id >= qmail.RAIDACount:
		return Server{}, errRAIDA
	case !strings.Contains(address, ":") || strings.HasSuffix(address, "]"):
		address = fmt.Sprintf("%s:%d", address, basePort+id)
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(address, "/ ") {
		return Server{}, errors.New("write it as ID=HOST:PORT, like 11=127.0.0.1:50011")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return Server{}, errors.New("the port must be a number from 1 to 65535")
	}
	if !hasID {
		if port < basePort || port >= basePort+qmail.RAIDACount {
			return Server{}, fmt.Errorf("port %d is not 50000 + a RAIDA id, so give the id too, like 11=%s", port, address)
		}
		id = port - basePort
	}
	return Server{qmail.RAIDA(id), address}, nil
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
