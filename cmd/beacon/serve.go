package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/server/daemon"
)

func (*serveVerb) Help() string {
	return `Answers QMail clients until SIGTERM or Ctrl-C, which answer the parked polls and finish the writes in flight. The log goes to standard error. Durations take days (30d), and sizes take units (64MiB).

Examples:

    beacon serve
    beacon serve --data /var/lib/beacon --raida-id 14 --listen :50014
    beacon serve --listen :50111 --upstream 127.0.0.1:50011 --coins /opt/raidax/Data
    beacon serve --nats nats://n1,nats://n2,nats://n3 --cluster raida11`
}

func (v *serveVerb) Run(ctx context.Context, command *kong.Context) error {
	stderr := daemon.Stderr()
	defer stderr.Flush()
	options := v.options(v.logger(stderr))
	options.Version = buildVersion()
	options.DroppedLogLines = stderr.Dropped
	slog.SetDefault(options.Logger) // Libraries must not write to standard error themselves.
	node, err := v.node()
	if err == nil {
		err = daemon.Run(ctx, options, node, variableWarnings(command.Model))
	}
	if err != nil {
		fmt.Fprintf(stderr, "beacon: %v\n", err)
		return errReported
	}
	return nil
}

// node is nil for a single beacon.
func (v *serveVerb) node() (*daemon.Node, error) {
	if !v.inCluster() {
		return nil, nil
	}
	options, err := v.clusterOptions()
	return &daemon.Node{Options: options, Name: v.NodeName}, err
}

func (v *serveVerb) logger(w io.Writer) *slog.Logger {
	if v.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}
