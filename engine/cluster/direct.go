package cluster

// Direct gets
//
// Both streams are read by JetStream's direct gets, which any replica answers. A consumer would
// stall for long when a server dies, and step over a message that its replica has lost.
//
// The requests are made here, since the libraries' forms differ where it matters. The batched get
// of orbit's jetstreamext reports a timeout as the end of the stream, and leaks its subscription
// when the connection is down. The get of jetstream.KeyValue needs a handle that only the stream's
// leader gives, and hides the revision of a key that another tool has deleted.

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	directGetPrefix = "$JS.API.DIRECT.GET."
	maxBatchBytes   = 4 << 20

	// The values of the header Status in a reply.
	statusMessage    = "" // The reply is a message of the stream.
	statusEndOfBatch = "204"
	statusNotFound   = "404"
)

func statusOf(m *nats.Msg) string { return m.Header.Get("Status") }

// sequenceOf is zero for a message that is not a stream's.
func sequenceOf(m *nats.Msg) uint64 {
	seq, _ := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
	return seq
}

// getBatch returns up to limit messages of a stream, from a sequence on. Beside an error it returns
// those that came before it.
func (c *Cluster) getBatch(ctx context.Context, stream string, from uint64, limit int) ([]*nats.Msg, error) {
	query, err := json.Marshal(map[string]uint64{"seq": from, "batch": uint64(limit), "max_bytes": maxBatchBytes})
	if err != nil {
		return nil, err
	}
	replies, err := c.askForMany(directGetPrefix+stream, query)
	if err != nil {
		return nil, err
	}
	defer unsubscribe(replies)

	var batch []*nats.Msg
	for {
		m, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return batch, c.link.explain(err)
		}
		switch statusOf(m) {
		case statusMessage:
			batch = append(batch, m)
		case statusEndOfBatch, statusNotFound:
			return batch, nil
		default:
			return batch, fmt.Errorf("read %s: status %s %s", stream, statusOf(m), m.Header.Get("Description"))
		}
	}
}

// getLast returns a stream's last message on a subject. If there is none, the result has no data
// and its sequence is zero.
func (c *Cluster) getLast(ctx context.Context, stream, subject string) (*nats.Msg, error) {
	m, err := c.conn().RequestWithContext(ctx, directGetPrefix+stream+"."+subject, nil)
	if err != nil {
		return nil, c.link.explain(err)
	}
	switch statusOf(m) {
	case statusMessage, statusNotFound:
		return m, nil
	default:
		return nil, errBehind
	}
}

// askForMany sends a request, and returns the subscription to its replies.
func (c *Cluster) askForMany(subject string, query []byte) (*nats.Subscription, error) {
	conn := c.conn()
	replies, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, c.link.explain(err)
	}
	if err := conn.PublishRequest(subject, replies.Subject, query); err != nil {
		unsubscribe(replies)
		return nil, c.link.explain(err)
	}
	return replies, nil
}

func unsubscribe(subscriptions ...*nats.Subscription) {
	for _, subscription := range subscriptions {
		_ = subscription.Unsubscribe() // It fails only if the connection is closed.
	}
}
