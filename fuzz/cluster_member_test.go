package fuzz

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	replicated "github.com/beacon/beacon/engine/cluster/journal"
	membership "github.com/beacon/beacon/engine/cluster/member"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/fuzz/internal/history"
	"github.com/beacon/beacon/fuzz/internal/network"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// member is a machine of a simulated cluster. Like a service manager, it starts its engine again
// whenever that has ended.
type member struct {
	t      *testing.T
	name   string
	net    *network.Network
	disk   *disk.Disk
	logger *slog.Logger
	halt   func() // Stops the engine for good.

	mu      sync.Mutex // Guards what follows.
	current run
	pause   time.Duration // Before the next start.
	wipe    bool          // Likewise.
	sickly  bool          // The disk has been made to fail, so a start may.
}

// run is one process of a member.
type run struct {
	engine  *engine.Engine // Nil while it is starting.
	process *disk.Process
	link    *network.Link
	keys    *keyCopy
	stop    func()
	thaws   time.Time // Until then it is frozen, and requests wait in its kernel.
}

func newMember(t *testing.T, net *network.Network, name string, seed uint64, trace *journal) *member {
	return &member{t: t, name: name, net: net, disk: disk.New(seed), logger: slog.New(slog.NewTextHandler(trace, nil)).With("node", name), halt: func() {}}
}

func (m *member) config(r run) replicated.Config {
	return replicated.Config{Stream: r.link, Cluster: "sim", ID: "1", Node: m.name, Keys: r.keys, Usage: m.net.Journal.Usage}
}

func (m *member) options(r run) engine.Options {
	return engine.Options{
		RAIDA: new(raida), FS: r.process, Logger: m.logger, Journal: membership.Journal(m.config(r)),
		ReapInterval: 5 * time.Second, CompressAfter: -1, SegmentSize: engine.MinSegmentSize, IndexCache: 1, IndexRunSize: 100,
	}
}

func (m *member) newRun(stop func()) run {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wipe {
		m.disk.Delete(dataDir)
	}
	process := m.disk.Start()
	link := m.net.Link(process.Crashed)
	m.current = run{process: process, link: link, keys: &keyCopy{link: link}, stop: stop}
	m.wipe = false
	m.pause = 0
	return m.current
}

func (m *member) found() {
	r := m.newRun(nil)
	parts, err := engine.OpenParts(dataDir, m.options(r))
	must(m.t, err)
	must(m.t, membership.Found(m.t.Context(), parts, membership.Founding{Journal: m.config(r)}))
	must(m.t, parts.Close())
}

func (m *member) boot() {
	life, end := context.WithCancel(m.t.Context())
	var running sync.WaitGroup
	m.halt = func() { end(); running.Wait() }
	running.Go(func() {
		for life.Err() == nil {
			time.Sleep(m.runOnce(life))
		}
	})
}

// runOnce returns how long the member then stays down.
func (m *member) runOnce(life context.Context) time.Duration {
	const glance = 100 * time.Millisecond
	ctx, stop := context.WithCancel(life)
	defer stop()
	r := m.newRun(stop)
	go func() {
		for ctx.Err() == nil && !r.process.Crashed() {
			time.Sleep(glance)
		}
		stop()
	}()
	e, err := engine.Open(ctx, dataDir, m.options(r))
	if err == nil {
		m.change(func() { m.current.engine = e })
		<-ctx.Done()
		m.change(func() { m.current.engine = nil })
		err = e.Close()
	} else if ctx.Err() != nil {
		err = nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && !r.process.Crashed() && !m.sickly {
		m.t.Errorf("a member starts and stops by itself, but %s says: %v", m.name, err)
		return time.Minute
	}
	return m.pause + glance
}

func (m *member) change(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *member) run() run {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

func (m *member) active() bool {
	r := m.run()
	return r.engine != nil && !r.process.Crashed() && r.engine.Stats().Cluster.Active
}

func (m *member) log() history.Log {
	segments := history.Log{}
	for name, contents := range m.disk.Image() {
		if path.Dir(name) == logDir && path.Ext(name) == ".seg" {
			segments[path.Base(name)] = contents
		}
	}
	return segments
}

// visit is a history.Node.
type visit struct {
	run
	t       *testing.T
	mailbox qmail.Mailbox
}

func (m *member) visit(u *history.User) visit { return visit{m.run(), m.t, u.Mailbox} }

// clientsPatience is the time within which a write is promised to fail. A Tell that its sender has given
// up on after that counts as refused, so it may undo no later one.
const clientsPatience = 5 * time.Second

var (
	errDown    = errors.New("the node is down")
	errGivenUp = errors.New("the sender has given up")
)

// do drops the answer of a process that has died meanwhile.
func (v visit) do(request func() error) error {
	if v.engine == nil || v.process.Crashed() {
		return errDown
	}
	err := request()
	if v.process.Crashed() {
		return fmt.Errorf("%w: %w", history.ErrUnanswered, errDown)
	}
	return err
}

func (v visit) Tell(record qmail.Record) error {
	return v.do(func() error {
		w := &engine.Write{Publication: engine.Publication{Record: record, To: []qmail.Mailbox{v.mailbox}}, Arrived: time.Now()}
		if time.Until(v.thaws) > clientsPatience {
			time.AfterFunc(time.Until(v.thaws), func() { _ = submit(v.engine, w) }) // Nobody waits for its answer.
			time.Sleep(clientsPatience)
			return errGivenUp
		}
		time.Sleep(time.Until(v.thaws))
		err := submit(v.engine, w)
		if err == nil && w.Outcomes[0] != engine.Delivered && w.Outcomes[0] != engine.Edited {
			v.t.Errorf("a write is decided once, but a Tell with new bytes was %s", w.Outcomes[0])
		}
		return err
	})
}

func (v visit) Ack(a qmail.Ack) (result qmail.AckResult, err error) {
	err = v.do(func() error {
		results, err := v.engine.Ack(engine.Acknowledgement{Mailbox: v.mailbox, Acks: []qmail.Ack{a}})
		if err == nil {
			result = results[0]
		}
		return err
	})
	return result, err
}

func (v visit) Read(after qmail.Cursor) (wire.Page, error) {
	var p engine.Page
	err := v.do(func() error { return v.engine.Read(engine.Query{Mailbox: v.mailbox, After: after}, &p) })
	page := wire.Page{Total: p.Total, Next: p.Next, CursorExpired: p.CursorExpired}
	for _, tell := range p.Tells {
		page.Entries = append(page.Entries, wire.Entry(tell))
	}
	return page, err
}
