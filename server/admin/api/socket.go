package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/beacon/beacon/engine"
)

// socketReadTimeout is long, since a command may be suspended while it sends.
const socketReadTimeout = time.Minute

// ListenOnSocket also answers on the socket in a data directory. It comes after Start. The beacon holds the store's
// lock, so a socket that is there already is a killed beacon's.
func (s *Server) ListenOnSocket(dir string) error {
	path := engine.ControlSocket(dir)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var listener *net.UnixListener
	err := withAddress(dir, func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		return err
	})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false) // Its address may not outlive withAddress.
	if err := os.Chmod(path, 0o600); err != nil {
		return errors.Join(err, listener.Close(), os.Remove(path))
	}

	socket := &http.Server{
		Handler:     s.socket.routes,
		ReadTimeout: socketReadTimeout,
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelError),
	}
	socket.SetKeepAlivesEnabled(false) // Connecting is cheap, and an idle command must not keep a connection.
	var serving sync.WaitGroup
	serving.Go(func() { _ = socket.Serve(netutil.LimitListener(listener, s.socket.lanes.connections)) })
	s.closeSocket = sync.OnceFunc(func() {
		_ = os.Remove(path) // If it stays, it is like a killed beacon's.
		ctx, cancel := context.WithTimeout(context.Background(), lastWordsTimeout)
		defer cancel()
		if err := socket.Shutdown(ctx); err != nil {
			_ = socket.Close()
		}
		serving.Wait()
	})
	return nil
}

// withAddress calls use with an address for the socket in dir. An address has room for about a hundred
// bytes, so a deeper directory is reached through a descriptor.
func withAddress(dir string, use func(address string) error) error {
	const longest = 100
	address := engine.ControlSocket(dir)
	looksAbstract := address[0] == '@' // Go takes that for a name in the abstract namespace.
	if len(address) <= longest && !looksAbstract {
		return use(address)
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(engine.ControlSocket(fmt.Sprintf("/proc/self/fd/%d", f.Fd())))
}
