package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/coreos/go-systemd/v22/activation"
	systemd "github.com/coreos/go-systemd/v22/daemon"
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
