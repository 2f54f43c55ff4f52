package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/member"
	"github.com/beacon/beacon/engine/cluster/peer"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
)

const (
	// A node that waits for its journal says why after firstExcuse, and then every excuseInterval.
	firstExcuse    = 3 * time.Second
	excuseInterval = 15 * time.Second
)

// Plan describes a new cluster with the built-in NATS.
type Plan struct {
	Name  string   // Empty means "raida" and the store's RAIDA id.
	Peers []string // Three or five addresses.
	Path  string   // Of the cluster file, which must not be there.
}

// Prepare makes the stopped store in dir the founder of a new cluster, and writes the cluster file. The
// store is created if opts.RAIDA is set. It keeps its cursors, and founds the journal when it is first served.
//
// The file comes last. So after an interruption there is none, and the same call begins again.
func Prepare(ctx context.Context, dir string, opts engine.Options, plan Plan) (file *peer.File, err error) {
	if err := plan.Check(); err != nil {
		return nil, err
	}
	if err := peer.CheckNewPath(plan.Path); err != nil {
		return nil, err
	}
	parts, err := engine.OpenParts(dir, opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, parts.Close()) }()
	if peer.HasReplica(parts.Dir) {
		return nil, fmt.Errorf("%s is a peer of the cluster %s already: start it with beacon serve and that cluster's file. To found a new cluster from it, stop all nodes and run beacon cluster leave on it first",
			dir, parts.Dir.Membership().Name)
	}
	if _, _, err := (tokens.Copy{FS: opts.FS, DataDir: dir}).Read(); err != nil {
		return nil, err
	}

	owner := parts.Dir.Owner()
	if plan.Name == "" {
		plan.Name = fmt.Sprintf("raida%d", owner.RAIDA)
	}
	file, err = peer.NewFile(plan.Name, owner, plan.Peers)
	if err != nil {
		return nil, err
	}
	mark := func() error { return peer.MarkFounder(parts.Dir, file) }
	return file, file.Create(plan.Path, dir, func() error { return member.Appoint(ctx, parts, file.Name, file.Journal, mark) })
}

// CatchUp gives a stopped member's store every entry and key that its journal has, so that it can found
// another cluster and lose nothing. It refuses while a node runs, since that could accept more.
func (c *Cluster) CatchUp(ctx context.Context, dir string, opts engine.Options, keysDir string) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if len(status.Nodes) > 0 {
		return fmt.Errorf("%s is still running, and what it accepts would be lost: stop all nodes of the cluster %s first", status.Nodes[0].Name, c.name)
	}
	if status.Journal == "" {
		return fmt.Errorf("the cluster %s cannot be read: %s", c.name, status.Problems[0])
	}
	opts.ManualUpkeep = true // Nothing expires: the nodes' flags may have given a longer retention.
	e, _, err := c.Open(ctx, dir, opts, Node{Name: "cluster-init", KeysDir: keysDir})
	if err != nil {
		return err
	}
	return e.Close()
}

// Check finds what is wrong with the name or the addresses.
func (p Plan) Check() error {
	addresses, err := peer.ParseAddresses(p.Peers)
	if err != nil || p.Name == "" {
		return err
	}
	return (&Options{Name: p.Name, URLs: addresses[0]}).Check()
}

// awaitJournal returns once the cluster file's journal is founded. On the founder it does that itself.
func (c *Cluster) awaitJournal(ctx context.Context, dir string, opts engine.Options, keysDir string) error {
	b := c.builtIn
	s := c.streamWithID(b.file.Journal)
	s.raida = b.file.RAIDA
	defer c.onWait(nil)
	nextExcuse := time.Now().Add(firstExcuse)
	_, err := retry(ctx, noTimeLimit, func() (struct{}, error) {
		err := c.checkFounded(ctx, s)
		isUnfounded := errors.Is(err, journal.ErrGone) || errors.Is(err, journal.ErrUnfinished)
		if isUnfounded && b.dir.IsFounder() {
			err = c.foundPrepared(ctx, s, dir, opts, keysDir)
		}
		if _, isFinal := errors.AsType[*backoff.PermanentError](err); isFinal {
			return struct{}{}, err
		}
		if err != nil && ctx.Err() == nil && time.Now().After(nextExcuse) {
			cause := c.explainWait(ctx, dir, err)
			c.logger.Warn("waiting for the cluster", "cause", cause)
			c.onWait(errors.New(cause))
			nextExcuse = time.Now().Add(excuseInterval)
		}
		return struct{}{}, err
	})
	if err != nil || !b.dir.IsFounder() {
		return err
	}
	return b.dir.EndFounding()
}

// checkFounded asks once, and not for long: a question that comes before there is a leader is never answered.
func (c *Cluster) checkFounded(ctx context.Context, s *stream) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	founded, err := journal.Founded(ctx, s)
	if err == nil && !founded {
		return journal.ErrUnfinished
	}
	return err
}

// foundPrepared goes on wherever an earlier call stopped, even one on a copy of this store. So only a
// store that does not open is a permanent failure.
func (c *Cluster) foundPrepared(ctx context.Context, s *stream, dir string, opts engine.Options, keysDir string) error {
	if err := s.create(ctx); err != nil {
		return err
	}
	file := s.tokenFileIn(dir, opts)
	keys, err := s.bucket().createFrom(ctx, keysDir, file)
	if err != nil {
		return err
	}
	parts, err := engine.OpenParts(dir, opts)
	if err != nil {
		return backoff.Permanent(err)
	}
	config := journal.Config{Stream: s, Cluster: c.name, ID: s.names.id}
	keyState := func(qmail.RAIDA) (journal.KeyState, error) { return s.bucket().foundingState(ctx, keysDir, file) }
	err = member.Found(ctx, parts, member.Founding{Journal: config, Prepare: keyState, Progress: opts.OnReplay})
	if err := errors.Join(err, parts.Close()); err != nil {
		return err
	}
	c.logger.Info("founded the cluster's journal", "cluster", c.name, "journal", s.names.id, "keys", keys)
	return nil
}

// explainWait turns JetStream's last answer into what an operator can act on.
func (c *Cluster) explainWait(ctx context.Context, dir string, last error) string {
	if absent := c.absentPeers(ctx); len(absent) > 0 {
		return "most peers must be up, and all of them at the first start or while one is empty: " + strings.Join(absent, "; ")
	}
	membership, _ := member.ReadMembership(dir) // An empty directory has none.
	hadJournal := membership.Journal == c.builtIn.file.Journal && !c.builtIn.dir.IsFounder()
	switch {
	case errors.Is(last, journal.ErrGone) && hadJournal:
		return "no peer has the journal any more. Keep this data directory, and found a new cluster from the longest log, as the manual's page on clusters says"
	case errors.Is(last, journal.ErrGone):
		return "the journal is not founded. Serve the store on which beacon cluster init ran; if that is lost, run init again for a new cluster file"
	case errors.Is(last, journal.ErrUnfinished):
		return "the founder is still copying its log into the journal; if that store is lost, run init again for a new cluster file"
	case isTransient(last):
		return fmt.Sprintf("the peers have not elected a leader yet (%v)", last)
	default:
		return last.Error()
	}
}

// absentPeers says of each peer that cannot be reached why that is.
func (c *Cluster) absentPeers(ctx context.Context) []string {
	peers := c.Peers()
	failures := make([]error, len(peers))
	var dials errgroup.Group
	for i, p := range peers {
		if p == c.builtIn.self {
			continue
		}
		dials.Go(func() error {
			failures[i] = c.builtIn.file.Probe(ctx, p.Address)
			return nil
		})
	}
	_ = dials.Wait()
	var absent []string
	for _, err := range failures {
		if err != nil {
			absent = append(absent, err.Error())
		}
	}
	return absent
}
