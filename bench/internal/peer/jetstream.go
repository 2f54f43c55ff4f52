//go:build linux

package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/beacon/beacon/bench/internal/load"
)

const streamName = "T"

// JetStream is NATS JetStream, with one stream on disk and a subject for each mailbox. Reads are
// direct gets. A parked poll is a subscription to what the stream republishes once it is stored.
func JetStream() (*Peer, error) {
	program, err := find("go install github.com/nats-io/nats-server/v2@v2.15.3", "nats-server")
	if err != nil {
		return nil, err
	}
	return &Peer{
		Name: "jetstream", Version: version(program, "--version"), Protocol: nats{},
		Settings: "sync_interval: always; one file stream with allow_direct; compression: s2 where disk is measured",
		command: func(s *Server) ([]string, error) {
			sync := "always"
			if s.setup.Archive {
				sync = `"2m"`
			}
			config := fmt.Sprintf("listen: %q\nping_interval: \"24h\"\njetstream { store_dir: %q, sync_interval: %s }\n", s.Address, s.Dir, sync)
			if s.routes != nil {
				config += s.clusterConfig()
			}
			path := filepath.Join(s.Dir, "nats.conf")
			return []string{program, "--config", path}, os.WriteFile(path, []byte(config), 0o600)
		},
		prepare: createStream,
	}, nil
}

func createStream(ctx context.Context, s *Server) error {
	extra := ""
	if s.setup.Parks {
		extra += `,"republish":{"src":"m.>","dest":"w.>"}`
	}
	if s.setup.Archive {
		extra += `,"compression":"s2"`
	}
	if s.routes != nil {
		extra += fmt.Sprintf(`,"num_replicas":%d`, Replicas)
	}
	config := fmt.Sprintf(`{"name":%q,"subjects":["m.>","a.>"],"storage":"file","allow_direct":true,"max_age":%d%s}`, streamName, s.setup.Retention, extra)
	return s.askNATS(ctx, "$JS.API.STREAM.CREATE."+streamName, config, new(struct{}))
}

// askNATS calls JetStream's API, and decodes its answer.
func (s *Server) askNATS(ctx context.Context, subject, request string, answer any) error {
	var payload []byte
	err := s.converse(ctx, 2*time.Second, appendPub(nats{}.Greeting(0), subject, []byte(request)), func(in []byte) (size int, err error) {
		_, payload, size, err = nextMessage(in)
		return size, err
	})
	if err == nil && (len(payload) == 0 || bytes.Contains(payload, []byte(`"error"`))) {
		err = fmt.Errorf("the answer is %q", payload)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	return json.Unmarshal(payload, answer)
}

// nats speaks the NATS client protocol.
type nats struct{}

// A connection's replies go to the subject of inbox and five hex digits.
const inbox, inboxDigits = "_I.", 5

func (nats) Greeting(connection int) []byte {
	return fmt.Appendf(nil, "CONNECT {\"verbose\":false,\"headers\":true,\"no_responders\":true}\r\nSUB %s%05x 1\r\n", inbox, connection)
}

func (nats) Route(request []byte, connection int) {
	if at := bytes.Index(request, []byte(inbox)); at >= 0 {
		for i := range inboxDigits {
			request[at+len(inbox)+i] = "0123456789abcdef"[connection>>(4*(inboxDigits-1-i))&15]
		}
	}
}

func (nats) Append(b []byte, r load.Request) []byte {
	mailbox := strconv.FormatUint(uint64(r.Tell.To), 36)
	switch r.Kind {
	case load.Publish:
		return appendPub(b, "m."+mailbox, r.Tell.AppendRecord(make([]byte, 0, load.RecordSize)))
	case load.Ack:
		guid := r.Tell.GUID()
		return appendPub(b, "a."+mailbox, guid[:])
	case load.Park:
		return b // The subscription stands.
	case load.Listen:
		b = fmt.Appendf(b, "SUB w.%s 2\r\n", mailbox)
	}
	get := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":"m.%s","batch":%d}`, decimal([]byte(r.After))+1, mailbox, r.PageSize())
	return appendPub(b, "$JS.API.DIRECT.GET."+streamName, get)
}

func appendPub(b []byte, subject string, payload []byte) []byte {
	b = fmt.Appendf(b, "PUB %s %s00000 %d\r\n", subject, inbox, len(payload))
	b = append(b, payload...)
	return append(b, crlf...)
}

func (nats) Scan(kind load.Kind, _, in []byte) (load.Reply, error) {
	var reply load.Reply
	var err error
	reply.Size, err = walkNATS(kind, in, func(_, _ []byte) { reply.Tells++ })
	return reply, err
}

func (p nats) AppendQuery(b []byte, r load.Request) ([]byte, load.Decoder) {
	return p.Append(b, r), func(reply []byte) (page load.Page, err error) {
		page.Total = load.Unknown
		_, err = walkNATS(r.Kind, reply, func(header, record []byte) {
			_, sequence, _ := bytes.Cut(header, []byte("Nats-Sequence: "))
			page.Records = append(page.Records, record)
			page.Next = load.Cursor(strconv.Itoa(decimal(sequence)))
		})
		return page, err
	}
}

// walkNATS visits the Tells of the reply at the start of in, and returns its size or 0 if it is incomplete.
func walkNATS(kind load.Kind, in []byte, visit func(header, record []byte)) (int, error) {
	rest := in
	for {
		header, payload, size, err := nextMessage(rest)
		if size == 0 {
			return 0, err
		}
		rest = rest[size:]
		status, hasStatus := bytes.CutPrefix(header, []byte("NATS/1.0 "))
		const endOfBatch, nothingFound = 204, 404
		code := decimal(status)
		switch {
		case kind == load.Publish || kind == load.Ack:
			if !bytes.HasPrefix(payload, []byte(`{"stream":`)) {
				return 0, fmt.Errorf("jetstream answered %.200q %.200q", header, payload)
			}
		case !hasStatus:
			visit(header, payload)
			if kind != load.Park {
				continue
			}
		case code != endOfBatch && code != nothingFound:
			return 0, fmt.Errorf("jetstream answered %.200q", header)
		}
		return len(in) - len(rest), nil
	}
}

// nextMessage skips the server's own talk. The size is 0 if no whole message follows.
func nextMessage(in []byte) (header, payload []byte, size int, err error) {
	for {
		line, rest, whole := bytes.Cut(in[size:], crlf)
		size = len(in) - len(rest)
		switch {
		case !whole:
			return nil, nil, 0, nil
		case bytes.HasPrefix(line, []byte("INFO ")) || string(line) == "PING":
			continue
		case !bytes.HasPrefix(line, []byte("MSG ")) && !bytes.HasPrefix(line, []byte("HMSG ")):
			return nil, nil, 0, fmt.Errorf("jetstream answered %.200q", line)
		}
		last := bytes.LastIndexByte(line, ' ')
		total := decimal(line[last+1:])
		headerSize := 0
		if line[0] == 'H' {
			headerSize = min(total, decimal(line[bytes.LastIndexByte(line[:last], ' ')+1:]))
		}
		if len(rest) < total+len(crlf) {
			return nil, nil, 0, nil
		}
		return rest[:headerSize], rest[headerSize:total], size + total + len(crlf), nil
	}
}
