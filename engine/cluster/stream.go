package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

const (
	// replicaCount is that of the journal, and of the bucket, unless the cluster has five peers.
	replicaCount = 3
	maxEntrySize = 1 << 20

	// The keys of the stream's metadata.
	metaID    = "beacon.journal"
	metaRAIDA = "beacon.raida"
)

// errNoCluster is wrapped by the error for a name that no journal has.
var errNoCluster = errors.New("no such cluster")

// stream is a journal.Stream on JetStream.
type stream struct {
	cluster *Cluster
	names   names
	raida   qmail.RAIDA
}

// streamWithID returns this cluster's journal of the given id, which need not exist.
func (c *Cluster) streamWithID(id string) *stream {
	return &stream{cluster: c, names: names{cluster: c.name, id: id}}
}

// findStream returns the journal of the cluster that has the given name on these servers.
func (c *Cluster) findStream(ctx context.Context, name string) (*stream, *jetstream.StreamInfo, error) {
	info, err := request(ctx, c, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		streamName, err := c.js().StreamNameBySubject(ctx, names{cluster: name}.allEntries())
		if err != nil {
			return nil, err
		}
		return c.streamInfo(ctx, streamName)
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil, fmt.Errorf("%w: these NATS servers have no journal named %s", errNoCluster, name)
	}
	if err != nil {
		return nil, nil, err
	}
	found := names{cluster: name, id: info.Config.Metadata[metaID]}
	raida, err := strconv.ParseUint(info.Config.Metadata[metaRAIDA], 10, 8)
	if err != nil || found.stream() != info.Config.Name {
		return nil, nil, fmt.Errorf("the stream %s takes the subjects of the cluster %s, and is not its journal", info.Config.Name, name)
	}
	if name == c.name {
		c.quorum.stream.Store(&info.Config.Name)
	}
	return &stream{cluster: c, names: found, raida: qmail.RAIDA(raida)}, info, nil
}

// create makes the stream, which is then empty.
func (s *stream) create(ctx context.Context) error {
	maxPayload := s.cluster.conn().MaxPayload()
	if maxPayload < maxEntrySize {
		return fmt.Errorf("these NATS servers take messages of up to %d bytes: raise their max_payload to 1MB", maxPayload)
	}
	config := jetstream.StreamConfig{
		Name:        s.names.stream(),
		Description: "The journal of the beacon " + s.names.cluster,
		Subjects:    []string{s.names.allEntries()},
		Storage:     jetstream.FileStorage,
		Replicas:    s.cluster.replicas(),
		Retention:   jetstream.LimitsPolicy,
		Discard:     jetstream.DiscardNew,
		DenyDelete:  true,
		AllowDirect: true,
		RePublish:   &jetstream.RePublish{Source: s.names.entries(), Destination: s.names.live()},
		Metadata:    map[string]string{metaID: s.names.id, metaRAIDA: strconv.Itoa(int(s.raida))},
	}
	_, err := request(ctx, s.cluster, func(ctx context.Context) (jetstream.Stream, error) {
		return s.cluster.js().CreateStream(ctx, config)
	})
	if err == nil {
		return nil
	}
	switch codeOf(err) {
	case codeOverlap:
		return fmt.Errorf("the name %s is in use: choose another", s.names.cluster)
	case codeNoPeers, codeNotClustered:
		return fmt.Errorf("a journal needs three clustered NATS servers with JetStream, all of them up: %w", err)
	default:
		return fmt.Errorf("create the journal: %w", err)
	}
}

// remove deletes the stream and its bucket. The bucket goes first, since only the stream leads to it.
func (s *stream) remove(ctx context.Context) error {
	for _, name := range []string{s.names.bucketStream(), s.names.stream()} {
		_, err := request(ctx, s.cluster, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, s.cluster.js().DeleteStream(ctx, name)
		})
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return nil
}

// isFounded reports whether a call of Init has finished.
func (s *stream) isFounded(ctx context.Context) (bool, error) {
	return request(ctx, s.cluster, func(ctx context.Context) (bool, error) { return journal.Founded(ctx, s) })
}

// Append implements journal.Stream. The expected last sequence is the fence.
func (s *stream) Append(ctx context.Context, after journal.Seq, entry []byte) error {
	if s.cluster.builtIn != nil {
		var done func()
		ctx, done = s.cluster.builtIn.appends.untilElection(ctx)
		defer done()
	}
	ack, err := s.cluster.js().Publish(ctx, s.names.entries(), entry,
		jetstream.WithExpectLastSequence(uint64(after)),
		jetstream.WithExpectStream(s.names.stream()),
		jetstream.WithRetryAttempts(0))
	if err != nil {
		return s.cluster.link.explain(err)
	}
	if journal.Seq(ack.Sequence) != after+1 {
		return fmt.Errorf("JetStream put the entry for place %d at %d", after+1, ack.Sequence)
	}
	return nil
}

// Read implements journal.Stream.
func (s *stream) Read(ctx context.Context, from journal.Seq, limit int) ([]journal.Message, error) {
	batch, err := s.cluster.getBatch(ctx, s.names.stream(), uint64(from), limit)
	messages := make([]journal.Message, len(batch))
	for i, m := range batch {
		messages[i] = journalMessage(m)
	}
	return messages, err
}

func journalMessage(m *nats.Msg) journal.Message {
	return journal.Message{Seq: journal.Seq(sequenceOf(m)), Data: m.Data}
}

// Bounds implements journal.Stream.
func (s *stream) Bounds(ctx context.Context) (first, last journal.Seq, err error) {
	info, err := s.cluster.streamInfo(ctx, s.names.stream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, 0, journal.ErrGone
	}
	if err != nil {
		return 0, 0, err
	}
	if lacksLeader(info) {
		return 0, 0, fmt.Errorf("the journal has no leader: %w", errBehind)
	}
	return journal.Seq(info.State.FirstSeq), journal.Seq(info.State.LastSeq), nil
}

// Purge implements journal.Stream.
func (s *stream) Purge(ctx context.Context, before journal.Seq) error {
	found, err := s.cluster.js().Stream(ctx, s.names.stream())
	if err != nil {
		return err
	}
	return found.Purge(ctx, jetstream.WithPurgeSequence(uint64(before)))
}

// Listen implements journal.Stream.
func (s *stream) Listen(id journal.NodeID, inbox journal.Inbox) (func(), error) {
	handlers := map[string]nats.MsgHandler{
		s.names.live(): func(m *nats.Msg) {
			s.cluster.quorum.noteEntry()
			inbox.Entry(journalMessage(m))
		},
		s.names.notes(): func(m *nats.Msg) { inbox.Note(m.Data) },
		s.names.node(id): func(m *nats.Msg) {
			// If the reply cannot be sent, the request's sender times out.
			inbox.Request(m.Data, func(reply []byte) { _ = m.Respond(reply) })
		},
	}
	var stops []func()
	stop := func() {
		for _, stop := range stops {
			stop()
		}
	}
	for subject, handler := range handlers {
		stopOne, err := s.cluster.link.subscribe(subject, handler)
		if err != nil {
			stop()
			return nil, err
		}
		stops = append(stops, stopOne)
	}
	return stop, nil
}

// Ask implements journal.Stream.
func (s *stream) Ask(ctx context.Context, id journal.NodeID, request []byte) ([]byte, error) {
	conn := s.cluster.conn()
	if conn.IsClosed() {
		return nil, journal.ErrNotTaken
	}
	reply, err := conn.RequestWithContext(ctx, s.names.node(id), request)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, journal.ErrNotTaken
	}
	if err != nil {
		return nil, s.cluster.link.explain(err)
	}
	return reply.Data, nil
}

// Broadcast implements journal.Stream.
func (s *stream) Broadcast(note []byte) {
	_ = s.cluster.conn().Publish(s.names.notes(), note) // The next one follows soon.
}
