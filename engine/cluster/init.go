package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

const (
	replicas     = 3
	idLength     = 12
	maxEntrySize = 1 << 20

	// The keys of the stream's metadata.
	metaID    = "beacon.journal"
	metaRAIDA = "beacon.raida"
)

// errNoCluster is wrapped by the error for a name that no journal has.
var errNoCluster = errors.New("no such cluster")

// Founded says what Init did.
type Founded struct {
	Journal string      `json:"journal"`
	RAIDA   qmail.RAIDA `json:"raida"`
	Keys    int         `json:"keys"`
	Resumed bool        `json:"resumed"` // An earlier run had been interrupted.
}

// Init founds the cluster's journal from the stopped store in dir, which becomes its first member
// and keeps its cursors. The store is created if opts.RAIDA is set, and opts.OnReplay gets the
// progress. The keys in the coin folder keys go into the cluster's bucket, unless that is empty.
// After an interruption, the same call finishes the work.
func (c *Cluster) Init(ctx context.Context, dir string, opts engine.Options, keys string) (f Founded, err error) {
	member, err := engine.ReadMembership(dir)
	if err != nil && (opts.RAIDA == nil || !errors.Is(err, engine.ErrNoStore)) {
		return f, err
	}
	s, abandoned, err := c.reserve(ctx, dir, member)
	if err != nil {
		return f, err
	}
	f.Journal, f.Resumed = s.id, s.id == member.Journal
	opts.Journal = &journal.Config{Stream: s, Cluster: c.name, ID: s.id}
	return f, engine.Found(ctx, dir, opts, func(raida qmail.RAIDA) (err error) {
		if f.RAIDA, s.raida = raida, raida; f.Resumed {
			return nil // The store becomes a member only after all that follows.
		}
		if abandoned != nil {
			if err := abandoned.remove(ctx); err != nil {
				return err
			}
		}
		if err = s.create(ctx); err == nil {
			f.Keys, err = s.fillKeys(ctx, keys)
		}
		return err
	})
}

// reserve returns the stream to fill: the unfinished one of this store, or one with a new id. A
// stream that an interrupted run left empty is abandoned, and is to be replaced.
func (c *Cluster) reserve(ctx context.Context, dir string, member engine.Membership) (s, abandoned *stream, err error) {
	s, info, err := c.find(ctx)
	switch {
	case errors.Is(err, errNoCluster):
	case err != nil:
		return nil, nil, err
	case s.id == member.Journal:
		if finished, err := s.finished(ctx); err != nil || !finished {
			return s, nil, err
		}
		return nil, nil, fmt.Errorf("the name %s is in use: %s is a member of that cluster already; start it with beacon serve --cluster %[1]s", c.name, dir)
	case info.State.LastSeq > 0:
		return nil, nil, fmt.Errorf("the name %s is in use, by the stream %s: join that cluster with beacon serve, or choose another name", c.name, s.streamName())
	default:
		abandoned = s
	}
	if member.Journal != "" && member.Name != c.name {
		other := *c
		other.name = member.Name
		if old, _, err := other.find(ctx); err == nil && old.id == member.Journal {
			return nil, nil, fmt.Errorf("%s is a member of the cluster %s, whose journal is still there: if that is harmed, stop all its nodes and run beacon cluster leave first", dir, member.Name)
		} else if err != nil && !errors.Is(err, errNoCluster) {
			return nil, nil, err
		}
	}
	return &stream{Cluster: c, id: strings.ToLower(rand.Text()[:idLength])}, abandoned, nil
}

func (s *stream) finished(ctx context.Context) (finished bool, err error) {
	err = s.request(ctx, func(ctx context.Context) (err error) {
		finished, err = journal.Founded(ctx, s)
		return err
	})
	return finished, err
}

// find returns the journal that has the cluster's name.
func (c *Cluster) find(ctx context.Context) (*stream, *jetstream.StreamInfo, error) {
	var info *jetstream.StreamInfo
	err := c.request(ctx, func(ctx context.Context) error {
		name, err := c.js.StreamNameBySubject(ctx, c.journalSubject("*"))
		if err != nil {
			return err
		}
		found, err := c.js.Stream(ctx, name)
		if err == nil {
			info = found.CachedInfo()
		}
		return err
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil, fmt.Errorf("%w: these NATS servers have no journal named %s", errNoCluster, c.name)
	} else if err != nil {
		return nil, nil, err
	}
	raida, err := strconv.ParseUint(info.Config.Metadata[metaRAIDA], 10, 8)
	s := &stream{Cluster: c, id: info.Config.Metadata[metaID], raida: qmail.RAIDA(raida)}
	if err != nil || s.streamName() != info.Config.Name {
		return nil, nil, fmt.Errorf("the stream %s takes the subjects of the cluster %s, and is not its journal", info.Config.Name, c.name)
	}
	return s, info, nil
}

func (s *stream) create(ctx context.Context) error {
	if most := s.conn.MaxPayload(); most < maxEntrySize {
		return fmt.Errorf("these NATS servers take messages of up to %d bytes: raise their max_payload to 1MB", most)
	}
	err := s.request(ctx, func(ctx context.Context) error {
		_, err := s.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: s.streamName(), Description: "The journal of the beacon " + s.name, Subjects: []string{s.journalSubject("*")},
			Storage: jetstream.FileStorage, Replicas: replicas, Retention: jetstream.LimitsPolicy, Discard: jetstream.DiscardNew,
			DenyDelete: true, AllowDirect: true,
			RePublish: &jetstream.RePublish{Source: s.journalSubject(s.id), Destination: s.subject("live")},
			Metadata:  map[string]string{metaID: s.id, metaRAIDA: strconv.Itoa(int(s.raida))},
		})
		return err
	})
	switch codeOf(err) {
	case codeOverlap:
		return fmt.Errorf("the name %s is in use: choose another", s.name)
	case codeNoPeers, codeNotClustered:
		return fmt.Errorf("a journal needs three clustered NATS servers with JetStream, all of them up: %w", err)
	}
	if err != nil {
		return fmt.Errorf("create the journal: %w", err)
	}
	return nil
}

func (s *stream) remove(ctx context.Context) error {
	for _, name := range []string{s.keysStream(), s.streamName()} {
		err := s.request(ctx, func(ctx context.Context) error { return s.js.DeleteStream(ctx, name) })
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("remove what an interrupted run left: %w", err)
		}
	}
	return nil
}
