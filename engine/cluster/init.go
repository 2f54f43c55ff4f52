package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/member"
	"github.com/beacon/beacon/engine/cluster/peer"
	"github.com/beacon/beacon/qmail"
)

const idLength = 12

// Founded says what Init did.
type Founded struct {
	Journal string      `json:"journal"`
	RAIDA   qmail.RAIDA `json:"raida"`
	Keys    int         `json:"keys"`
	Resumed bool        `json:"resumed"` // An earlier run had been interrupted.
}

// Init founds the cluster's journal from the stopped store in dir, which becomes its first member
// and keeps its cursors. The store is created if opts.RAIDA is set, and opts.OnReplay gets the
// progress. The keys in the coin folder keysDir go into the cluster's bucket, unless keysDir is empty.
// So do the store's admin tokens.
//
// After an interruption, the same call finishes the work. That rests on the order of the steps:
//
//  1. Create the stream, and the bucket with its keys.
//  2. Note the journal's id in the store.
//  3. Copy the log into the stream.
//
// So if the store names the stream, only the copy is left to finish. An empty stream that it does
// not name was abandoned in the first step, and is replaced.
func (c *Cluster) Init(ctx context.Context, dir string, opts engine.Options, keysDir string) (Founded, error) {
	membership, err := member.ReadMembership(dir)
	createsStore := errors.Is(err, engine.ErrNoStore) && opts.RAIDA != nil
	if err != nil && !createsStore {
		return Founded{}, err
	}
	if err := c.requireOfAllServers(ctx); err != nil {
		return Founded{}, err
	}
	f, err := c.planFounding(ctx, founder{dir: dir, cluster: membership.Name, journalID: membership.Journal})
	if err != nil {
		return Founded{}, err
	}

	// Nothing is changed in NATS until the store has passed its checks.
	file := f.stream.tokenFileIn(dir, opts)
	prepare := func(raida qmail.RAIDA) (journal.KeyState, error) { return f.prepare(ctx, raida, keysDir, file) }
	config := journal.Config{Stream: f.stream, Cluster: c.name, ID: f.stream.names.id}
	parts, err := engine.OpenParts(dir, opts)
	if err != nil {
		return Founded{}, err
	}
	err = member.Found(ctx, parts, member.Founding{Journal: config, Prepare: prepare, Progress: opts.OnReplay})
	if err := errors.Join(err, parts.Close()); err != nil {
		return Founded{}, err
	}
	return Founded{Journal: f.stream.names.id, RAIDA: f.stream.raida, Keys: f.keys, Resumed: f.resumed}, nil
}

// Leave makes a member's store that is not open a single beacon's, and returns what it was. Its
// cursors stay valid, unless it was restored and has not caught up since. It keeps the tokens that it had.
// A peer's replica is removed.
func Leave(dir string, opts engine.Options) (was member.Membership, err error) {
	parts, err := engine.OpenParts(dir, opts)
	if err != nil {
		return was, err
	}
	// The replica goes first, so that after an interruption the store is still a member, and can leave again.
	err = peer.RemoveReplicas(parts.Dir)
	if err == nil {
		was, err = member.Leave(parts)
	}
	return was, errors.Join(err, parts.Close())
}

// founder is the store that Init was given.
type founder struct {
	dir string
	// These are empty unless it is a member of some cluster already.
	cluster   string
	journalID string
}

// founding is one run of Init.
type founding struct {
	stream    *stream // The one to fill.
	resumed   bool    // It is the founder's already, and only the copy is left to finish.
	abandoned *stream // If it is not nil, it has the cluster's name and must go first.
	keys      int     // How many were put into the bucket.
}

// planFounding finds out what is left to do, or why the store cannot found this cluster. It changes nothing.
func (c *Cluster) planFounding(ctx context.Context, store founder) (*founding, error) {
	existing, info, err := c.findStream(ctx, c.name)
	if errors.Is(err, errNoCluster) {
		return c.planNewJournal(ctx, store, nil)
	}
	if err != nil {
		return nil, err
	}
	if existing.names.id == store.journalID {
		return c.planResumption(ctx, store, existing)
	}
	if info.State.LastSeq > 0 {
		return nil, fmt.Errorf("the name %s is in use, by the stream %s: join that cluster with beacon serve, or choose another name", c.name, existing.names.stream())
	}
	return c.planNewJournal(ctx, store, existing)
}

func (c *Cluster) planResumption(ctx context.Context, store founder, own *stream) (*founding, error) {
	founded, err := own.isFounded(ctx)
	if err != nil {
		return nil, err
	}
	if founded {
		return nil, fmt.Errorf("the name %s is in use: %s is a member of that cluster already; start it with beacon serve --cluster %[1]s", c.name, store.dir)
	}
	return &founding{stream: own, resumed: true}, nil
}

func (c *Cluster) planNewJournal(ctx context.Context, store founder, abandoned *stream) (*founding, error) {
	if err := c.checkNoOtherJournal(ctx, store); err != nil {
		return nil, err
	}
	id := strings.ToLower(rand.Text()[:idLength])
	return &founding{stream: c.streamWithID(id), abandoned: abandoned}, nil
}

// checkNoOtherJournal refuses a member of another cluster whose journal is still on these servers.
func (c *Cluster) checkNoOtherJournal(ctx context.Context, store founder) error {
	isOthersMember := store.journalID != "" && store.cluster != c.name
	if !isOthersMember {
		return nil
	}
	other, _, err := c.findStream(ctx, store.cluster)
	if errors.Is(err, errNoCluster) {
		return nil
	}
	if err != nil {
		return err
	}
	if other.names.id == store.journalID {
		return fmt.Errorf("%s is a member of the cluster %s, whose journal is still there: if that is harmed, stop all its nodes and run beacon cluster leave first", store.dir, store.cluster)
	}
	return nil
}

// prepare is the first step of Init. It returns the state of the keys.
func (f *founding) prepare(ctx context.Context, raida qmail.RAIDA, keysDir string, file tokenFile) (journal.KeyState, error) {
	f.stream.raida = raida
	if !f.resumed {
		if err := f.createStreams(ctx, keysDir, file); err != nil {
			return journal.KeyState{}, err
		}
	}
	return f.stream.bucket().foundingState(ctx, keysDir, file)
}

func (f *founding) createStreams(ctx context.Context, keysDir string, file tokenFile) error {
	if f.abandoned != nil {
		if err := f.abandoned.remove(ctx); err != nil {
			return fmt.Errorf("remove what an interrupted run left: %w", err)
		}
	}
	if err := f.stream.create(ctx); err != nil {
		return err
	}
	// It may lie on a server that did not answer before.
	if err := f.stream.requireOfReplicas(ctx); err != nil {
		return err
	}
	keys, err := f.stream.bucket().createFrom(ctx, keysDir, file)
	f.keys = keys
	return err
}
