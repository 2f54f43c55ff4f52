package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/server/admin"
	"github.com/beacon/beacon/server/admin/api"
)

// storeVerbs work on a data directory, and most of them also through a running beacon's admin port.
type storeVerbs struct {
	Inspect   inspectVerb    `cmd:"" help:"Show the store at a glance, or one mailbox."`
	Top       topVerb        `cmd:"" help:"Show who sent, received and was refused the most."`
	Console   consoleVerb    `cmd:"" help:"Print a link that logs in to the web console."`
	Dump      dumpVerb       `cmd:"" help:"Print the log as JSON lines."`
	Block     blockVerbs     `cmd:"" help:"Refuse a sender's Tells."`
	Device    deviceVerbs    `cmd:"" help:"Look after a mailbox's devices."`
	Retention retentionVerbs `cmd:"" help:"Show or change for how long Tells are kept."`
	Token     tokenVerbs     `cmd:"" help:"Admit people and programs to the admin API."`
	Backup    backupVerb     `cmd:"" help:"Make or update a backup."`
	Restore   restoreVerb    `cmd:"" help:"Make a store from a backup."`
	Verify    verifyVerb     `cmd:"" help:"Check the log, and the index against it."`
	Repair    repairVerb     `cmd:"" help:"Give up on damaged records."`
	Rebuild   rebuildVerb    `cmd:"" help:"Replay the log into a fresh index."`
	Import    importVerb     `cmd:"" help:"Bring in raidax's .tell files."`
	Version   versionVerb    `cmd:"" help:"Name this build, as --version does."`
	Usage     helpVerb       `cmd:"" name:"help" help:"List the verbs, or explain one."`
}

// storeFlags are those of every verb that works on a data directory.
type storeFlags struct {
	Data dirFlag `default:"./data" env:"BEACON_DATA" placeholder:"DIR" help:"Data directory (default: ./data if that is a store, or else the package's if it is installed, or else ./data)."`
	JSON bool    `name:"json" help:"Print JSON."`
}

// dirFlag is never empty, as an unset shell variable would leave it: that would mean the current directory.
type dirFlag string

func (d *dirFlag) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New("it must name a directory")
	}
	*d = dirFlag(text)
	return nil
}

func (f *storeFlags) dir() string { return string(f.Data) }

// checkStore says what is wrong with --data, if it holds no store that this user can read.
func (f *storeFlags) checkStore() error {
	_, err := engine.ReadRAIDA(f.dir())
	return f.explainStore(err)
}

func (*storeFlags) explainStore(err error) error {
	switch {
	case errors.Is(err, engine.ErrNoStore):
		return fmt.Errorf("%w; check --data", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; run this as the store's owner, or with sudo", err)
	}
	return err
}

// open reaches the store through the beacon that is running on it, or else opens it with opts.
func (f *storeFlags) open(ctx context.Context, opts engine.Options) (admin.Store, error) {
	if err := f.checkStore(); err != nil && (opts.RAIDA == nil || !errors.Is(err, engine.ErrNoStore)) {
		return nil, err
	}
	bar := newByteBar("replaying the log")
	defer bar.clear()
	opts.OnReplay = bar.set
	return api.Reach(ctx, f.dir(), opts)
}

// withStore runs work on the store and closes it.
func (f *storeFlags) withStore(ctx context.Context, opts engine.Options, work func(admin.Store) error) error {
	store, err := f.open(ctx, opts)
	if err == nil {
		err = errors.Join(work(store), store.Close())
	}
	return err
}

// checkOnce refuses a repeated filter, of which only the last would count.
func checkOnce(command *kong.Context) error {
	seen := map[*kong.Flag]bool{}
	for _, p := range command.Path {
		if f := p.Flag; f != nil && seen[f] && f.Target.Kind() == reflect.Pointer {
			return fmt.Errorf("--%s can be given only once", f.Name)
		}
		seen[p.Flag] = true
	}
	return nil
}

// interrupted replaces the error of work that a signal ended with what that leaves behind.
func interrupted(ctx context.Context, err error, consequence string) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; " + consequence)
	}
	return err
}

const nothingChanged = "nothing was changed"
