// Package daemon runs a beacon as a process: its log, its signals, its share of memory, and its
// dealings with systemd.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/internal/duration"
	"github.com/beacon/beacon/server"
	"github.com/beacon/beacon/server/admin"
)

// Run serves until ctx ends. The warnings join its own in o.Logger. Nothing is logged until the
// store has passed its checks, so that a refusal is one line. node is nil for a single beacon.
func Run(ctx context.Context, o server.Options, node *Node, warnings []string) error {
	started, log := time.Now(), o.Logger
	defer logHangUps(log)()
	tuneRuntime()
	memory := fitMemory(&o)
	var err error
	if o.Listener, err = activatedListener(); err != nil {
		return err
	}
	var s *server.Server
	announce := sync.OnceFunc(func() {
		logAddresses(&o, s)
		if memory.limit > 0 {
			memory.log(log)
		}
		for _, warning := range append(warnings, settingWarnings(&o, s.Addr(), s.AdminAddr())...) {
			log.Warn(warning)
		}
	})
	o.Engine.OnReplay = reportReplay(log, announce)
	socket := admin.NewSocket(&o)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if node != nil {
		defer node.close()
		socket.ClusterKeys = node.changeKeys
		if o.Coins == "" {
			o.CoinsBehind = node.keysBehind
		}
		o.OpenEngine = func(ctx context.Context, _ string, opts engine.Options) (*engine.Engine, error) {
			return node.open(ctx, &o, opts, s.Addr(), fail)
		}
	}

	if s, err = server.Listen(o); err != nil {
		return err
	}
	if err := s.Open(ctx); err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			log.Info("stopped during replay")
			err = failure(ctx)
		}
		return errors.Join(err, s.Close())
	}
	announce()
	if err := socket.Listen(s); err != nil {
		log.Error("there is no control socket, so backup and the other verbs cannot reach this beacon", "error", err)
	}
	log.Info("ready", "data", absolute(o.Data), "retention", duration.Text(s.Engine().Retention()), "took", time.Since(started).Round(time.Millisecond))
	notify(log, systemd.SdNotifyReady)

	<-ctx.Done()
	log.Info("stopping")
	notify(log, systemd.SdNotifyStopping)
	socket.Close()
	if err := s.Close(); err != nil {
		return fmt.Errorf("close %s: %w", o.Data, err)
	}
	log.Info("stopped")
	return failure(ctx)
}

// failure is nil unless it was the node itself that ended ctx.
func failure(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, errRestart) {
		return cause
	}
	return nil
}

// logHangUps keeps a closed terminal, or a tool that rotates logs, from ending the process.
func logHangUps(log *slog.Logger) (stop func()) {
	hangUps, stopped := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for {
			select {
			case <-hangUps:
				log.Info("SIGHUP changes nothing; restart the beacon to change its settings")
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) } // The signal stays caught until the process ends.
}

func logAddresses(o *server.Options, s *server.Server) {
	admin := "off"
	if s.AdminAddr().IsValid() {
		admin = s.AdminAddr().String()
	}
	o.Logger.Info("listening", "listen", s.Addr().String(), "admin", admin, "raida", o.RAIDA)
	if o.Upstream != "" {
		o.Logger.Info("relaying other commands and gating Tells", "upstream", o.Upstream, "legacy", string(legacyInForce(o)))
	}
	logLegacy(o, s.Addr())
}

// reportReplay logs the progress of a long replay, and keeps systemd waiting while there is any.
func reportReplay(log *slog.Logger, announce func()) func(done, total int64) {
	const every = 5 * time.Second
	last := time.Now()
	return func(done, total int64) {
		announce()
		if time.Since(last) >= every && total > 0 {
			last = time.Now()
			log.Info("replaying the log", "percent", 100*done/total)
			notify(log, "EXTEND_TIMEOUT_USEC=120000000")
		}
	}
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}
