// Package proxy reads the header of the PROXY protocol, versions 1 and 2, with which a load
// balancer names its client. It works on the bytes that have come so far, and never waits.
package proxy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/pires/go-proxyproto"
)

const (
	maxLineSize = 107 // Of version 1.
	fixedSize   = 16  // Of version 2. It ends with the size of the rest.
)

var errTooLong = errors.New("the header is too long")

// Header is what a connection began with.
type Header struct {
	// Size is 0 if there is none. If it is more than has come, at least that much is needed.
	Size int
	// Client is the zero value if the proxy speaks for itself, as in a health check.
	Client netip.Addr
}

// Parse looks at the start of a connection. No QMail request begins like a header.
func Parse(input []byte) (Header, error) {
	size, err := sizeOf(input)
	if err != nil {
		return Header{}, err
	}
	if size == 0 || size > len(input) {
		return Header{Size: size}, nil
	}
	parsed, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(input[:size]), size))
	if err != nil {
		return Header{}, err
	}
	return Header{Size: size, Client: clientOf(parsed)}, nil
}

// Begins reports whether input begins like a header, as far as it goes.
func Begins(input []byte) bool {
	return mayBeginWith(input, proxyproto.SIGV1) || mayBeginWith(input, proxyproto.SIGV2)
}

func clientOf(header *proxyproto.Header) netip.Addr {
	source, _, hasAddresses := header.IPs()
	if !hasAddresses || !header.Command.IsProxy() {
		return netip.Addr{}
	}
	client, _ := netip.AddrFromSlice(source)
	return client.Unmap()
}

// sizeOf returns Header.Size. The library cannot, since it does not tell a short header from a bad one.
func sizeOf(input []byte) (int, error) {
	switch {
	case mayBeginWith(input, proxyproto.SIGV1):
		return sizeOfVersion1(input)
	case mayBeginWith(input, proxyproto.SIGV2):
		return sizeOfVersion2(input)
	default:
		return 0, nil
	}
}

// sizeOfVersion1 finds the end of a line of text.
func sizeOfVersion1(input []byte) (int, error) {
	line := input[:min(len(input), maxLineSize)]
	end := bytes.IndexByte(line, '\n')
	switch {
	case end >= 0:
		return end + 1, nil
	case len(line) == maxLineSize:
		return 0, errTooLong
	default:
		return len(input) + 1, nil
	}
}

func sizeOfVersion2(input []byte) (int, error) {
	if len(input) < fixedSize {
		return fixedSize, nil
	}
	rest := binary.BigEndian.Uint16(input[fixedSize-2:])
	if rest > proxyproto.MaxV2HeaderSize {
		return 0, errTooLong
	}
	return fixedSize + int(rest), nil
}

// mayBeginWith also accepts input that is too short to tell.
func mayBeginWith(input, signature []byte) bool {
	return bytes.HasPrefix(input, signature) || bytes.HasPrefix(signature, input)
}
