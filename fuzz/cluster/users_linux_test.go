package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/fuzz/internal/history"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

const (
	raida     = qmail.RAIDA(11)
	userCount = 24
	// giveUp is longer than a node takes to refuse a write.
	giveUp = 7 * time.Second
)

// crowd is users who send each request to any node, even to one that is down or cut off.
type crowd struct {
	site     *site
	users    []*history.User
	keys     []coins.Key
	accepted [3]atomic.Int64 // Tells, by machine.
	stop     func()
}

// newCrowd gives the users their mailboxes in the first node's store.
func newCrowd(s *site) *crowd {
	add := []string{s.machines[0].node.binary(), "mailbox", "add", "--data", s.machines[0].node.data, "--keys", s.path("keys")}
	for serial := range userCount {
		add = append(add, fmt.Sprintf("%d@bit", serial+1))
	}
	s.run(add...)
	files, err := filepath.Glob(s.path("keys/*.key"))
	must(s.t, err)
	if len(files) != userCount {
		s.t.Fatalf("there are %d key files for %d users", len(files), userCount)
	}
	c := &crowd{site: s}
	for _, file := range files {
		key, err := coins.ReadKey(file)
		must(s.t, err)
		c.keys, c.users = append(c.keys, key), append(c.users, &history.User{Mailbox: key.Mailbox})
	}
	return c
}

// connect returns a user's connections to all nodes.
func (c *crowd) connect(user int, timeout time.Duration, wait wire.Wait) (nodes []history.Node) {
	for i, m := range c.site.machines {
		to, err := client.New(c.keys[user], client.Server{RAIDA: raida, Address: m.address + ":50011"}, client.Options{Timeout: timeout})
		must(c.site.t, err)
		c.site.t.Cleanup(func() { _ = to.Close() })
		nodes = append(nodes, connection{to, timeout, wait, &c.accepted[i]})
	}
	return nodes
}

func (c *crowd) start(seed uint64) {
	ctx, cancel := context.WithCancel(c.site.t.Context())
	var working sync.WaitGroup
	c.stop = func() { cancel(); working.Wait() }
	c.site.t.Cleanup(c.stop)
	for i, u := range c.users {
		for j, step := range []func(history.Node, *rand.Rand) error{u.Write, u.Follow} {
			nodes, r := c.connect(i, giveUp, wire.Wait{MaxHold: time.Second}), rand.New(rand.NewPCG(seed, uint64(2*i+j)))
			working.Go(func() {
				// Those who stayed with no node for long would all soon wait for the one in trouble.
				for at := 0; ctx.Err() == nil; time.Sleep(time.Duration(r.IntN(40)) * time.Millisecond) {
					if err := step(nodes[at], r); err != nil || r.IntN(1+4*i) == 0 {
						at = r.IntN(len(nodes))
					}
				}
			})
		}
	}
}

func (c *crowd) acceptedByAll() int64 {
	return c.accepted[0].Load() + c.accepted[1].Load() + c.accepted[2].Load()
}

// awaitTells waits for more than could have been under way.
func (c *crowd) awaitTells(count func() int64, when string) time.Duration {
	c.site.t.Helper()
	before := count()
	return c.site.await("Tells to be accepted "+when, func() bool { return count() > before+userCount })
}

// connection is a history.Node.
type connection struct {
	client   *client.Client
	timeout  time.Duration
	wait     wire.Wait
	accepted *atomic.Int64
}

func (c connection) do(request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	err := request(ctx)
	if _, answered := errors.AsType[*client.StatusError](err); err != nil && !answered {
		return fmt.Errorf("%w: %w", history.ErrUnanswered, err)
	}
	return err
}

func (c connection) Tell(record qmail.Record) error {
	err := c.do(func(ctx context.Context) error { return c.client.Tell(ctx, record, c.client.Mailbox()) })
	if err == nil {
		c.accepted.Add(1)
	}
	return err
}

func (c connection) Ack(a qmail.Ack) (result qmail.AckResult, err error) {
	err = c.do(func(ctx context.Context) error {
		results, err := c.client.Ack(ctx, 0, a)
		if err == nil {
			result = results[0]
		}
		return err
	})
	return result, err
}

func (c connection) Read(after qmail.Cursor) (page wire.Page, err error) {
	c.wait.Cursor = after
	err = c.do(func(ctx context.Context) (err error) {
		page, err = c.client.Wait(ctx, 0, c.wait)
		return err
	})
	return page, err
}
