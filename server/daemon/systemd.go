package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	systemd "github.com/coreos/go-systemd/v22/daemon"
)

const (
	// extendTimeout gives the start two more minutes from now.
	extendTimeout  = "EXTEND_TIMEOUT_USEC=120000000"
	extendInterval = time.Second
)

// activatedListener returns the socket that systemd passed to this process, or nil.
func activatedListener() (*net.TCPListener, error) {
	listeners, err := activation.Listeners()
	if err != nil || len(listeners) == 0 {
		return nil, err
	}
	if len(listeners) > 1 {
		return nil, fmt.Errorf(`systemd passed %d sockets, and a beacon takes one; put an empty "ListenStream=" before yours in beacon.socket`, len(listeners))
	}
	listener, ok := listeners[0].(*net.TCPListener)
	if !ok {
		return nil, errors.New(`the socket that systemd passed is not a TCP listener; give beacon.socket a line like "ListenStream=50011"`)
	}
	return listener, nil
}

// notify does nothing unless a service manager is listening.
func notify(log *slog.Logger, state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		log.Warn("cannot notify the service manager", "error", err)
	}
}

// startWait keeps systemd from ending a node that waits for its cluster, which a restart would not hurry.
type startWait struct {
	cause    atomic.Pointer[error]
	stop     chan struct{}
	finished chan struct{}
}

// extendStart extends the start timeout until end is called. Meanwhile "systemctl status" shows the cause.
func extendStart(log *slog.Logger) *startWait {
	w := &startWait{stop: make(chan struct{}), finished: make(chan struct{})}
	w.setCause(nil)
	go func() {
		defer close(w.finished)
		for {
			// A failure is not logged each second: the last call tells of it.
			_, _ = systemd.SdNotify(false, extendTimeout+"\nSTATUS="+w.status())
			select {
			case <-time.After(extendInterval):
			case <-w.stop:
				notify(log, "STATUS=")
				return
			}
		}
	}()
	return w
}

func (w *startWait) setCause(cause error) { w.cause.Store(&cause) }

func (w *startWait) status() string {
	cause := *w.cause.Load()
	if cause == nil {
		return "Catching up with the cluster"
	}
	// A line break would begin another variable.
	return "Waiting: " + strings.ReplaceAll(cause.Error(), "\n", " ")
}

func (w *startWait) end() {
	close(w.stop)
	<-w.finished
}
