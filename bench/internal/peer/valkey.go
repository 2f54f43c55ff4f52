//go:build linux

package peer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/beacon/beacon/bench/internal/load"
)

// valkeySettings make every reply follow an fdatasync, and turn off all other work on the disk.
var valkeySettings = []string{
	"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0",
	"--save", "", "--maxclients", "19000", "--tcp-backlog", "4096",
}

// NodeSizeFlag sets how much memory a stream of Valkey's takes at a time. A small size suits
// mailboxes with few Tells, and the default those with many.
const NodeSizeFlag = "--stream-node-max-bytes"

// Valkey is Valkey or Redis, with a stream for each mailbox. A device that reads its mail is a
// consumer group, and a lone Ack goes into a set.
func Valkey(extra []string) (*Peer, error) {
	program, err := find("install Debian's redis-server or conda-forge's valkey-server", "valkey-server", "redis-server")
	if err != nil {
		return nil, err
	}
	settings := slices.Concat(valkeySettings, extra)
	return &Peer{
		Name: "valkey", Version: version(program, "--version"), Settings: quote(settings), Protocol: resp{},
		command: func(s *Server) ([]string, error) {
			return append([]string{program, "--bind", "127.0.0.1", "--port", strconv.Itoa(int(s.Address.Port())), "--dir", s.Dir}, settings...), nil
		},
	}, nil
}

// RewriteAOF has Valkey replace its log by a snapshot, from which it starts sooner.
func (s *Server) RewriteAOF(ctx context.Context) error {
	if _, err := s.askValkey(ctx, "BGREWRITEAOF"); err != nil {
		return err
	}
	for {
		info, err := s.askValkey(ctx, "INFO", "persistence")
		switch {
		case err != nil:
			return err
		case numberAfter(info, "aof_rewrite_in_progress:")+numberAfter(info, "aof_rewrite_scheduled:") > 0:
			time.Sleep(50 * time.Millisecond)
		case !bytes.Contains(info, []byte("aof_last_bgrewrite_status:ok")):
			return fmt.Errorf("the rewrite of the AOF failed: see %s.log", s.Dir)
		default:
			return nil
		}
	}
}

func (s *Server) askValkey(ctx context.Context, words ...string) (reply []byte, err error) {
	err = s.converse(ctx, time.Minute, appendCommand(nil, words...), func(in []byte) (int, error) {
		reply = in
		return walkRESP(in, func([]byte) {})
	})
	return reply, err
}

// resp speaks version 2 of the Redis protocol.
type resp struct{}

var crlf = []byte("\r\n")

func (resp) Append(b []byte, r load.Request) []byte {
	key := strconv.FormatUint(uint64(r.Tell.To), 36)
	page := strconv.Itoa(r.PageSize())
	switch r.Kind {
	case load.Publish:
		return appendCommand(b, "XADD", key, "*", "r", string(r.Tell.AppendRecord(make([]byte, 0, load.RecordSize))))
	case load.Ack:
		guid := r.Tell.GUID()
		return appendCommand(b, "SADD", key+":1", string(guid[:]))
	case load.Park:
		return appendCommand(b, "XREAD", "COUNT", page, "BLOCK", "0", "STREAMS", key, cmp.Or(string(r.After), "0"))
	case load.Poll:
		return appendCommand(b, "XREAD", "COUNT", page, "STREAMS", key, cmp.Or(string(r.After), "0"))
	case load.Status:
		return appendCommand(b, "XINFO", "GROUPS", key)
	case load.AckHeld:
		return appendCommand(b, "XGROUP", "CREATE", key, group(r.Device), "$", "ENTRIESREAD", strconv.Itoa(len(r.Held)))
	case load.Receive:
		return appendCommand(b, "XREADGROUP", "GROUP", group(r.Device), "c", "COUNT", page, "BLOCK", "0", "STREAMS", key, ">")
	case load.Confirm:
		return appendCommand(b, "XACK", key, group(r.Device), string(r.After))
	}
	start := "-"
	if r.After != "" {
		start = "(" + string(r.After)
	}
	return appendCommand(b, "XRANGE", key, start, "+", "COUNT", page)
}

func group(d load.Device) string { return strconv.Itoa(int(d)) }

func appendCommand(b []byte, words ...string) []byte {
	b = append(strconv.AppendInt(append(b, '*'), int64(len(words)), 10), crlf...)
	for _, word := range words {
		b = append(strconv.AppendInt(append(b, '$'), int64(len(word)), 10), crlf...)
		b = append(b, word...)
		b = append(b, crlf...)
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
	if reply.Size > 0 && kind == load.Confirm && string(in[:reply.Size]) != ":1\r\n" {
		return reply, fmt.Errorf("valkey answered XACK with %.40q instead of 1", in)
	}
	return reply, err
}

func (p resp) AppendQuery(b []byte, r load.Request) ([]byte, load.Decoder) {
	if r.Kind == load.Status {
		return p.Append(b, r), func(reply []byte) (load.Page, error) { return decodeGroup(reply, group(r.Device)) }
	}
	return p.Append(b, r), decodeRESP
}

// decodeGroup reads one group's part of an answer to XINFO GROUPS, which is pairs of name and value.
func decodeGroup(reply []byte, name string) (load.Page, error) {
	var values [][]byte
	if _, err := walkRESP(reply, func(text []byte) { values = append(values, text) }); err != nil {
		return load.Page{}, err
	}
	fields := map[string][]byte{}
	current := ""
	for ; len(values) >= 2; values = values[2:] {
		if string(values[0]) == "name" {
			current = string(values[1])
		}
		if current == name {
			fields[string(values[0])] = values[1]
		}
	}
	if fields["lag"] == nil {
		return load.Page{}, fmt.Errorf("valkey gave no lag for group %s: %.200q", name, reply)
	}
	lag := decimal(fields["lag"])
	counts := load.Counts{Retained: decimal(fields["entries-read"]) + lag, Unacked: decimal(fields["pending"]) + lag}
	return load.Page{Next: load.Cursor(fields["last-delivered-id"]), Counts: counts}, nil
}

// decodeRESP relies on each entry's being the strings id, "r" and record, however they are nested.
func decodeRESP(reply []byte) (page load.Page, err error) {
	var id, field []byte
	page.Total = load.Unknown
	_, err = walkRESP(reply, func(text []byte) {
		if string(field) == "r" && len(text) == load.RecordSize {
			page.Records = append(page.Records, text)
			page.Next = load.Cursor(id)
		}
		id = field
		field = text
	})
	return page, err
}

// walkRESP visits the strings, numbers and nulls of the value at the start of in, and returns its size or 0 if it is incomplete.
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
				visit(nil)
				continue
			}
			length := decimal(line[1:])
			if len(in) < size+length+len(crlf) {
				return 0, nil
			}
			visit(in[size : size+length])
			size += length + len(crlf)
		case '+', ':':
			visit(line[1:])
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
