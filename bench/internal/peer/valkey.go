//go:build linux

package peer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/beacon/beacon/bench/internal/load"
)

// valkeySettings make every reply follow an fdatasync, and turn off all other work on the disk.
var valkeySettings = []string{
	"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0",
	"--save", "", "--maxclients", "19000", "--tcp-backlog", "4096",
}

// Valkey is Valkey or Redis, with a stream for each mailbox and a set for its acks.
func Valkey(extra []string) (*Peer, error) {
	program, err := find("install Debian's redis-server or conda-forge's valkey-server", "valkey-server", "redis-server")
	if err != nil {
		return nil, err
	}
	settings := append(valkeySettings[:len(valkeySettings):len(valkeySettings)], extra...)
	return &Peer{
		Name: "valkey", Version: version(program, "--version"), Settings: quote(settings), Protocol: resp{},
		command: func(s *Server) ([]string, error) {
			return append([]string{program, "--bind", "127.0.0.1", "--port", strconv.Itoa(int(s.Address.Port())), "--dir", s.Dir}, settings...), nil
		},
	}, nil
}

// resp speaks version 2 of the Redis protocol.
type resp struct{}

var crlf = []byte("\r\n")

func (resp) Append(b []byte, r load.Request) []byte {
	key, page := strconv.FormatUint(uint64(r.Tell.To), 36), strconv.Itoa(r.PageSize())
	switch r.Kind {
	case load.Publish:
		return appendCommand(b, "XADD", key, "*", "r", string(r.Tell.AppendRecord(make([]byte, 0, load.RecordSize))))
	case load.Ack:
		guid := r.Tell.GUID()
		return appendCommand(b, "SADD", key+":1", string(guid[:]))
	case load.Park:
		return appendCommand(b, "XREAD", "COUNT", page, "BLOCK", "0", "STREAMS", key, cmp.Or(string(r.After), "0"))
	}
	start := "-"
	if r.After != "" {
		start = "(" + string(r.After)
	}
	return appendCommand(b, "XRANGE", key, start, "+", "COUNT", page)
}

func appendCommand(b []byte, words ...string) []byte {
	b = append(strconv.AppendInt(append(b, '*'), int64(len(words)), 10), crlf...)
	for _, word := range words {
		b = append(strconv.AppendInt(append(b, '$'), int64(len(word)), 10), crlf...)
		b = append(append(b, word...), crlf...)
	}
	return b
}

func (resp) Scan(kind load.Kind, _, in []byte) (load.Reply, error) {
	var reply load.Reply
	var err error
	reply.Size, err = walkRESP(in, func(text []byte) {
		if len(text) == load.RecordSize {
			reply.Tells++
		}
	})
	if reply.Size > 0 && kind == load.Publish && (in[0] != '$' || in[1] == '-') {
		return reply, fmt.Errorf("valkey answered XADD with %.40q instead of an id", in)
	}
	return reply, err
}

func (p resp) AppendQuery(b []byte, r load.Request) ([]byte, load.Decoder) {
	return p.Append(b, r), decodeRESP
}

// decodeRESP relies on each entry's being the strings id, "r" and record, however they are nested.
func decodeRESP(reply []byte) (page load.Page, err error) {
	var id, field []byte
	_, err = walkRESP(reply, func(text []byte) {
		if string(field) == "r" && len(text) == load.RecordSize {
			page.Records, page.Next = append(page.Records, text), load.Cursor(id)
		}
		id, field = field, text
	})
	return page, err
}

// walkRESP visits the strings of the value at the start of in, and returns its size or 0 if it is incomplete.
func walkRESP(in []byte, visit func(text []byte)) (size int, err error) {
	for values := 1; values > 0; values-- {
		end := bytes.IndexByte(in[size:], '\n')
		if end < 0 {
			return 0, nil
		}
		line := in[size : size+max(0, end-1)]
		size += end + 1
		if len(line) < 2 {
			return 0, errors.New("valkey answered with an empty line")
		}
		switch line[0] {
		case '*':
			values += decimal(line[1:])
		case '$':
			if line[1] == '-' {
				continue
			}
			length := decimal(line[1:])
			if len(in) < size+length+len(crlf) {
				return 0, nil
			}
			visit(in[size : size+length])
			size += length + len(crlf)
		case '+', ':':
		default:
			return 0, fmt.Errorf("valkey answered %.200q", line)
		}
	}
	return size, nil
}

// decimal reads the digits at the start of b.
func decimal(b []byte) (n int) {
	for i := 0; i < len(b) && i < 18 && '0' <= b[i] && b[i] <= '9'; i++ {
		n = n*10 + int(b[i]-'0')
	}
	return n
}
