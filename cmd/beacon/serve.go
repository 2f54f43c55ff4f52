package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/control"
	"github.com/beacon/beacon/server"
)

func (*serveVerb) Help() string {
	return `Answers QMail clients until SIGTERM or Ctrl-C, which answer the parked polls and finish the writes in flight. The log goes to standard error. Durations take days (30d), and sizes take units (64MiB).

Examples:

    beacon serve
    beacon serve --data /var/lib/beacon --raida-id 14 --listen :50014
    beacon serve --listen :50111 --upstream 127.0.0.1:50011 --coins /opt/raidax/Data`
}

func (v *serveVerb) Run(ctx context.Context) error {
	started, log := time.Now(), v.logger()
	tuneRuntime()
	var s *server.Server
	// Nothing is logged until the store has passed its checks, so that a refusal is one line.
	announce := sync.OnceFunc(func() { v.announce(log, s) })
	options := v.options(log)
	options.Engine.OnReplay = reportReplay(log, announce)
	socket := control.NewSocket(&options)

	s, err := server.Listen(options)
	if err != nil {
		return err
	}
	if err := s.Open(ctx); err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			log.Info("stopped during replay")
			err = nil
		}
		return errors.Join(err, s.Close())
	}
	announce()
	if err := socket.Listen(s); err != nil {
		log.Error("there is no control socket, so backup and the other verbs cannot reach this beacon", "error", err)
	}
	log.Info("ready", "data", v.Data, "took", time.Since(started).Round(time.Millisecond))
	notifySystemd(log, "READY=1")

	<-ctx.Done()
	log.Info("stopping")
	notifySystemd(log, "STOPPING=1")
	socket.Close()
	if err := s.Close(); err != nil {
		return fmt.Errorf("close %s: %w", v.Data, err)
	}
	log.Info("stopped")
	return nil
}

// tuneRuntime sets what the environment has not.
func tuneRuntime() {
	// A loop that waits for sockets holds on to its processor until the runtime notices, which can
	// take milliseconds. A commit must not queue behind that.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
	// Most of the heap is the index's cache, runs and filters. They hold no pointers, so collecting
	// is cheap, and the usual room to double would be wasted.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}

func (v *serveVerb) logger() *slog.Logger {
	if v.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, nil))
}

func (v *serveVerb) announce(log *slog.Logger, s *server.Server) {
	admin := adminOff
	if s.AdminAddr().IsValid() {
		admin = s.AdminAddr().String()
	}
	log.Info("listening", "listen", s.Addr().String(), "admin", admin, "raida", v.RAIDA)
	if v.Upstream != "" {
		log.Info("relaying other commands and gating Tells", "upstream", v.Upstream, "legacy", v.Legacy)
	}
	for _, warning := range v.warnings(s.Addr(), s.AdminAddr()) {
		log.Warn(warning)
	}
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
			notifySystemd(log, "EXTEND_TIMEOUT_USEC=120000000")
		}
	}
}
