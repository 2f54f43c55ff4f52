// Command beacon is the QMail beacon server, its operator's tools and a client.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

// verbs is the command line. Each verb has a file of its own and a Run method, which may take a
// context that ends on SIGINT or SIGTERM.
type verbs struct {
	Server serverVerbs `embed:"" group:"Run a beacon"`
	Client clientVerbs `embed:"" group:"Send and receive"`
	Store  storeVerbs  `embed:"" group:"Look after a store"`
}

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	parser := kong.Must(&verbs{},
		kong.Name("beacon"),
		kong.Description("A mailbox-notification server for QMail, with its client and tools."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "beacon: %v (see --help)\n", err)
		return exitUsage
	}
	if err := command.Run(); err != nil {
		fmt.Fprintf(os.Stderr, "beacon: %v\n", err)
		return exitFailure
	}
	return 0
}
