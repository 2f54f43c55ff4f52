package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/server"
)

const (
	maxConnections = 16 // They come out of the descriptors that the server keeps for itself.
	acceptPause    = 100 * time.Millisecond
)

// Socket is the control socket of a running beacon.
type Socket struct {
	// ClusterKeys is set before Listen if the beacon is a member of a cluster.
	ClusterKeys CommitKeys

	store     Local
	dir       string
	stop      func()
	accepting sync.WaitGroup
	sessions  errgroup.Group
}

// NewSocket prepares the socket of a server that has these options.
func NewSocket(o *server.Options) *Socket {
	s := &Socket{
		store: Local{
			quota:         quotaOf(o.Engine.MaxTellsPerMailbox),
			retentionFlag: o.Engine.Retention,
			coins:         cmp.Or(o.Coins, engine.CoinsDir(o.Data)),
		},
		dir:  o.Data,
		stop: func() {},
	}
	s.sessions.SetLimit(maxConnections)
	return s
}

// Listen starts to answer for a server that is open. The server holds the store's lock, so a
// socket that is there already is a killed beacon's.
func (s *Socket) Listen(beacon *server.Server) error {
	s.store.server = beacon
	s.store.engine = beacon.Engine()
	path := engine.ControlSocket(s.dir)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var listener *net.UnixListener
	err := withAddress(s.dir, func(address string) error {
		var err error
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
	s.accepting.Go(func() { s.accept(ctx, listener) })
	return nil
}

// Close removes the socket and ends the requests on it, by ending their context. It must come before
// the server's Close.
func (s *Socket) Close() {
	s.stop()
	s.accepting.Wait()
	_ = s.sessions.Wait() // A session reports its errors to its client.
}

func (s *Socket) accept(ctx context.Context, listener net.Listener) {
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		started := s.sessions.TryGo(func() error {
			s.serve(ctx, conn)
			return nil
		})
		if !started {
			refusal := fmt.Sprintf("the beacon is serving %d other commands: end one, or try again", maxConnections)
			_ = json.NewEncoder(conn).Encode(reply{Error: refusal})
			_ = conn.Close()
		}
	}
}

// externalCoins returns the beacon's coin folder, or "" if that is the embedded key store.
func (s *Socket) externalCoins() string {
	embedded := engine.CoinsDir(s.dir)
	if s.store.coins == embedded {
		return ""
	}
	usedInfo, _ := os.Stat(s.store.coins)
	embeddedInfo, _ := os.Stat(embedded)
	if os.SameFile(usedInfo, embeddedInfo) { // It is false if either is missing.
		return ""
	}
	return s.store.coins
}
