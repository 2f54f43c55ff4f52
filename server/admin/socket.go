package admin

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server"
)

const (
	maxConnections   = 16 // They come out of the descriptors that the server keeps for itself.
	maxRequestBytes  = 16 << 20
	requestTimeout   = time.Minute
	acceptBackOff    = 100 * time.Millisecond
	progressInterval = 100 * time.Millisecond
)

// Socket is the control socket of a running beacon.
type Socket struct {
	// ClusterKeys is set before Listen if the beacon is a member of a cluster.
	ClusterKeys CommitKeys

	store    Local
	dir      string
	stop     func()
	routines sync.WaitGroup
}

// NewSocket prepares the socket of a server that is about to get these options. It hooks into them,
// so that the progress of a verification goes to whoever asked for it.
func NewSocket(o *server.Options) *Socket {
	s := &Socket{dir: o.Data, stop: func() {}}
	s.store.coins = cmp.Or(o.Coins, server.EmbeddedCoins(o.Data))
	s.store.quota = quotaOf(o.Engine.MaxTellsPerMailbox)
	s.store.retentionFlag = o.Engine.Retention
	return s
}

// Listen starts to answer for a server that is open. The server holds the store's lock, so a
// socket that is there already is a killed beacon's.
func (s *Socket) Listen(beacon *server.Server) error {
	s.store.server, s.store.engine = beacon, beacon.Engine()
	path := filepath.Join(s.dir, socketFile)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var listener *net.UnixListener
	err := withAddress(s.dir, func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		return err
	})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false) // Its address may not outlive withAddress.
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = sync.OnceFunc(func() {
		cancel()
		_ = listener.Close()
		_ = os.Remove(path) // If it stays, it is like a killed beacon's.
	})
	if err := os.Chmod(path, 0o600); err != nil {
		s.stop()
		return err
	}
	s.routines.Go(func() { s.accept(ctx, listener) })
	return nil
}

// Close removes the socket and ends the requests on it. It must come before the server's Close.
func (s *Socket) Close() {
	s.stop()
	s.routines.Wait()
}

func (s *Socket) accept(ctx context.Context, listener net.Listener) {
	places := make(chan struct{}, maxConnections)
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptBackOff)
			continue
		}
		select {
		case places <- struct{}{}:
			s.routines.Go(func() {
				s.serve(ctx, conn)
				<-places
			})
		default:
			_ = json.NewEncoder(conn).Encode(reply{Error: fmt.Sprintf("the beacon is serving %d other commands: end one, or try again", maxConnections)})
			_ = conn.Close()
		}
	}
}

// session is one connection. A failed write sticks to out, so the next send reports it too.
type session struct {
	ctx context.Context // Ends when either side hangs up.
	out *bufio.Writer
}

func (c session) send(r reply, flush bool) error {
	if err := json.NewEncoder(c.out).Encode(r); err != nil || !flush {
		return err
	}
	return c.out.Flush()
}

// sendTell leaves out all of the record but its header.
func (c session) sendTell(t *engine.HeldTell) error {
	brief := *t
	brief.Record = t.Record[:min(len(t.Record), qmail.RecordHeaderSize)]
	return c.send(reply{Tell: &brief}, false)
}

func (c session) finish(result any, err error) {
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(result)
	}
	if c.ctx.Err() == nil { // Otherwise the hang-up says it all.
		_ = c.send(reply{Result: encoded, Error: errorText(err)}, true)
	}
}

func (s *Socket) serve(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer conn.Close()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c := session{ctx, bufio.NewWriterSize(conn, 64<<10)}

	var r request
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	if err := json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&r); err != nil {
		c.finish(nil, fmt.Errorf("the beacon cannot read the request: %w", err))
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	s.routines.Go(func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	})
	s.answer(c, r)
}

func (s *Socket) answer(c session, r request) {
	switch r.Operation {
	case opSummary:
		c.finish(s.store.Summary(c.ctx))
	case opMailbox:
		c.finish(s.mailbox(c, r))
	case opKeys:
		c.finish(true, s.changeKeys(c.ctx, r.Keys))
	case opCoins:
		c.finish(s.externalCoins(), nil)
	case opRetire:
		c.finish(s.store.Retire(c.ctx, r.Mailbox, r.Device))
	case opImport:
		c.finish(s.store.Import(c.ctx, r.Tells, r.Preview))
	case opVerify:
		c.finish(s.verify(c))
	case opEvents, opFeed:
		c.finish(true, s.feed(c, r))
	case opMailboxes:
		c.finish(true, s.store.Mailboxes(c.ctx, r.Top, func(n engine.MailboxCount) error { return c.send(reply{Count: &n}, false) }))
	case opPurge:
		c.finish(s.store.Purge(c.ctx, r.Purge, c.sendTell))
	case opBlock:
		c.finish(s.store.Block(c.ctx, r.Blocks))
	case opUnblock:
		c.finish(s.store.Unblock(c.ctx, r.Blocks))
	case opBlocks:
		c.finish(s.store.Blocks(c.ctx))
	case opRetention:
		c.finish(s.store.Retention(c.ctx))
	case opSetRetention:
		c.finish(s.store.SetRetention(c.ctx, r.Retention, r.Preview))
	case opHold:
		source, release, err := s.store.Hold(c.ctx)
		if c.finish(source, err); err == nil {
			<-c.ctx.Done()
			release()
		}
	default:
		c.finish(nil, fmt.Errorf("%w for %q: restart it", errTooOld, r.Operation))
	}
}

func (s *Socket) mailbox(c session, r request) (Mailbox, error) {
	if !r.Stream {
		return Mailbox{}, errors.New("this command is older than the running beacon: use the beacon's own binary")
	}
	return s.store.Mailbox(c.ctx, r.Mailbox, c.sendTell)
}

func (s *Socket) externalCoins() string {
	used, _ := os.Stat(s.store.coins)
	embedded, _ := os.Stat(server.EmbeddedCoins(s.dir))
	if s.store.coins == server.EmbeddedCoins(s.dir) || os.SameFile(used, embedded) {
		return ""
	}
	return s.store.coins
}

// verify never lets the engine wait for the client, who may be suspended.
func (s *Socket) verify(c session) (v Verification, err error) {
	var progress atomic.Pointer[[2]int64]
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		v, err = s.store.Verify(c.ctx, func(done, total int64) { progress.Store(&[2]int64{done, total}) })
	}()
	for ticks := time.Tick(progressInterval); ; {
		select {
		case <-finished:
			return v, err
		case <-ticks:
			_ = c.send(reply{Progress: progress.Load()}, true)
		}
	}
}
