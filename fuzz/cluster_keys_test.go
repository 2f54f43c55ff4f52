package fuzz

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine"
	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/fuzz/internal/network"
	"github.com/beacon/beacon/qmail"
)

// keyCopy is one process's copy of the keys. The simulation has one key, which is its revision.
type keyCopy struct {
	link     *network.Link
	node     *replicated.Node // Set before the engine is open.
	revision atomic.Uint64
}

func (k *keyCopy) Attach(node *replicated.Node) { k.node = node }

// Reach takes as long as a request over the link, and fails as often.
func (k *keyCopy) Reach(ctx context.Context, state replicated.KeyState) error {
	if k.key() >= state.Revision {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, _, err := k.link.Bounds(ctx); err != nil {
		return err
	}
	for held := k.key(); held < state.Revision; held = k.key() {
		k.revision.CompareAndSwap(uint64(held), uint64(state.Revision))
	}
	return nil
}

func (k *keyCopy) key() replicated.KeyRevision { return replicated.KeyRevision(k.revision.Load()) }

// keyChanges are an operator who changes the key again and again, and a thief who always has the one
// that a node would take.
type keyChanges struct {
	sim    *clusterSim
	stored replicated.KeyRevision // Belongs to change.

	mu      sync.Mutex
	ended   replicated.KeyRevision // Of the last change that has ended well.
	refused int                    // Writes of the thief that came too late.
}

// change does what beacon mailbox rekey does, after the bucket has the new key.
func (c *keyChanges) change(ctx context.Context, m *member) {
	r := m.run()
	if r.engine == nil {
		return
	}
	c.stored++
	if r.keys.node.LogKeys(ctx, replicated.KeyState{Revision: c.stored, Mailboxes: 1}) != nil {
		return
	}
	if r.keys.node.AwaitPeers(ctx) != nil || r.process.Crashed() || m.run().engine != r.engine {
		return
	}
	c.mu.Lock()
	c.ended = c.stored
	c.mu.Unlock()
	for _, other := range c.sim.members {
		c.checkVouching(other, c.stored)
	}
}

// checkVouching fails if a member would say of a mailbox that was added that it does not exist.
func (c *keyChanges) checkVouching(m *member, added replicated.KeyRevision) {
	r := m.run()
	if r.engine != nil && !r.process.Crashed() && r.keys.node.IsRecent() && r.keys.key() < added {
		c.sim.t.Errorf("no node skips a new mailbox, but %s vouches for revision %d after %d", m.name, r.keys.key(), added)
	}
}

func (c *keyChanges) lastEnded() replicated.KeyRevision {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended
}

// steal has a member check a request, as the server does, and submit it a while later.
func (c *keyChanges) steal(m *member, random *rand.Rand) {
	r := m.run()
	if r.engine == nil {
		return
	}
	thief := qmail.Mailbox{Serial: clusterUsers + 1}
	w := engine.Write{CheckedUnder: r.engine.KeyGeneration()}
	key := r.keys.key()
	w.Publication = engine.Publication{Record: qmail.SampleRecord(guid(random.Int()), thief, 0), To: []qmail.Mailbox{thief}}
	time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)

	ended := c.lastEnded()
	err := submit(r.engine, &w)
	if err == nil && key < ended {
		c.sim.t.Errorf("no write is taken under an old key, but %s took one under revision %d after %d", m.name, key, ended)
	}
	if errors.Is(err, engine.ErrKeysChanged) {
		c.mu.Lock()
		c.refused++
		c.mu.Unlock()
	}
}

// submit returns once the write is done.
func submit(e *engine.Engine, w *engine.Write) error {
	done := make(chan struct{})
	w.Done = func(*engine.Write) { close(done) }
	if err := e.Submit(w); err != nil {
		return err
	}
	e.Lead()
	<-done
	return w.Err
}
