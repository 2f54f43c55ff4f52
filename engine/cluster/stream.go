package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

const (
	readBytes = 4 << 20
	// pendingBytes bounds what waits for each subscription. More is dropped, which the protocol allows.
	pendingBytes = 16 << 20
)

var errBehind = errors.New("the replica that answered is behind")

// stream is a journal.Stream on JetStream. With NAME for the cluster's name and ID for the journal's:
//
//	beacon.NAME.journal.ID     the entries, in the stream BEACON_NAME_ID
//	beacon.NAME.ID.live        each entry again, once it is committed
//	beacon.NAME.ID.node.NODE   forwarded writes
//	beacon.NAME.ID.notes       what the nodes say of themselves
//	beacon.NAME.ID.keys.KEY    a hint that the bucket BEACON_NAME_ID has changed
//
// The stream takes beacon.NAME.journal.*, so NATS itself refuses a second journal under one name.
type stream struct {
	*Cluster
	id    string
	raida qmail.RAIDA
}

func (c *Cluster) journalSubject(id string) string { return "beacon." + c.name + ".journal." + id }

func (s *stream) streamName() string         { return "BEACON_" + s.name + "_" + s.id }
func (s *stream) subject(what string) string { return "beacon." + s.name + "." + s.id + "." + what }

func (s *stream) nodeSubject(id journal.NodeID) string {
	return s.subject(fmt.Sprintf("node.%016x", uint64(id)))
}

func (s *stream) Append(ctx context.Context, after journal.Seq, entry []byte) error {
	ack, err := s.js.Publish(ctx, s.journalSubject(s.id), entry,
		jetstream.WithExpectLastSequence(uint64(after)), jetstream.WithExpectStream(s.streamName()), jetstream.WithRetryAttempts(0))
	if err == nil && ack.Sequence != uint64(after)+1 {
		return fmt.Errorf("JetStream put the entry for place %d at %d", after+1, ack.Sequence)
	}
	return err
}

func (s *stream) Read(ctx context.Context, from journal.Seq, limit int) (messages []journal.Message, err error) {
	err = s.readDirect(ctx, s.streamName(), uint64(from), limit, func(seq uint64, m *nats.Msg) {
		messages = append(messages, journal.Message{Seq: journal.Seq(seq), Data: m.Data})
	})
	return messages, err
}

// readDirect is a batched direct get, which any replica answers. A consumer would stall for long
// when a server dies, and step over an entry that its replica has lost.
func (c *Cluster) readDirect(ctx context.Context, stream string, from uint64, limit int, visit func(seq uint64, m *nats.Msg)) error {
	inbox := c.conn.NewInbox()
	replies, err := c.conn.SubscribeSync(inbox)
	if err != nil {
		return err
	}
	defer func() { _ = replies.Unsubscribe() }() // It fails only if the connection is closed.
	request, _ := json.Marshal(map[string]uint64{"seq": from, "batch": uint64(limit), "max_bytes": readBytes})
	if err := c.conn.PublishRequest("$JS.API.DIRECT.GET."+stream, inbox, request); err != nil {
		return err
	}
	for {
		m, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		switch status := m.Header.Get("Status"); status {
		case "":
			visit(sequenceOf(m), m)
		case "204", "404": // The batch's end, and the stream's.
			return nil
		default:
			return fmt.Errorf("read %s: status %s %s", stream, status, m.Header.Get("Description"))
		}
	}
}

// sequenceOf is zero for a message that JetStream did not send.
func sequenceOf(m *nats.Msg) uint64 {
	seq, _ := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
	return seq
}

func (s *stream) Bounds(ctx context.Context) (first, last journal.Seq, err error) {
	found, err := s.js.Stream(ctx, s.streamName())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, 0, journal.ErrGone
	} else if err != nil {
		return 0, 0, err
	}
	info := found.CachedInfo()
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return 0, 0, fmt.Errorf("the journal has no leader: %w", errBehind)
	}
	return journal.Seq(info.State.FirstSeq), journal.Seq(info.State.LastSeq), nil
}

func (s *stream) Purge(ctx context.Context, before journal.Seq) error {
	found, err := s.js.Stream(ctx, s.streamName())
	if err != nil {
		return err
	}
	return found.Purge(ctx, jetstream.WithPurgeSequence(uint64(before)))
}

func (s *stream) Listen(id journal.NodeID, inbox journal.Inbox) (func(), error) {
	var subscriptions []*nats.Subscription
	stop := func() {
		for _, subscription := range subscriptions {
			_ = subscription.Unsubscribe() // It fails only if the connection is closed.
		}
	}
	for subject, handle := range map[string]nats.MsgHandler{
		s.subject("live"):  func(m *nats.Msg) { inbox.Entry(journal.Message{Seq: journal.Seq(sequenceOf(m)), Data: m.Data}) },
		s.subject("notes"): func(m *nats.Msg) { inbox.Note(m.Data) },
		s.nodeSubject(id):  func(m *nats.Msg) { inbox.Request(m.Data, func(reply []byte) { _ = m.Respond(reply) }) },
	} {
		subscription, err := s.conn.Subscribe(subject, handle)
		if err == nil {
			subscriptions = append(subscriptions, subscription)
			err = subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, pendingBytes)
		}
		if err != nil {
			stop()
			return nil, err
		}
	}
	return stop, nil
}

func (s *stream) Ask(ctx context.Context, id journal.NodeID, request []byte) ([]byte, error) {
	reply, err := s.conn.RequestWithContext(ctx, s.nodeSubject(id), request)
	switch {
	case errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrReconnectBufExceeded):
		return nil, journal.ErrNotTaken
	case err != nil:
		return nil, err
	}
	return reply.Data, nil
}

func (s *stream) Announce(note []byte) {
	_ = s.conn.Publish(s.subject("notes"), note) // The next one follows soon.
}
