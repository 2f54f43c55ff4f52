package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/control"
	"github.com/beacon/beacon/engine"
)

// storeVerbs work on a data directory.
type storeVerbs struct {
	Inspect inspectVerb `cmd:"" help:"Show the store at a glance, or one mailbox."`
	Dump    dumpVerb    `cmd:"" help:"Print the log as JSON lines."`
	Device  deviceVerbs `cmd:"" help:"Look after a mailbox's devices."`
	Backup  backupVerb  `cmd:"" help:"Make or update a backup."`
	Restore restoreVerb `cmd:"" help:"Make a store from a backup."`
	Verify  verifyVerb  `cmd:"" help:"Check the log, and the index against it."`
	Repair  repairVerb  `cmd:"" help:"Give up on damaged records."`
	Rebuild rebuildVerb `cmd:"" help:"Replay the log into a fresh index."`
	Import  importVerb  `cmd:"" help:"Bring in raidax's .tell files."`
	Version versionVerb `cmd:"" help:"Name this build."`
}

// storeFlags are those of every verb that works on a data directory.
type storeFlags struct {
	Data dirFlag `default:"./data" env:"BEACON_DATA" placeholder:"DIR" help:"Data directory (default: ${default})."`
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
	switch {
	case errors.Is(err, engine.ErrNoStore):
		return fmt.Errorf("%w; check --data", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; run this as the store's owner, or with sudo", err)
	}
	return err
}

// A beacon that is starting or stopping has the store's lock and no socket, mostly for a moment.
const (
	lockPatience = 3 * time.Second
	lockRetry    = 50 * time.Millisecond
)

// open reaches the store through the beacon that is running on it, or else opens it with opts.
func (f *storeFlags) open(ctx context.Context, opts engine.Options) (control.Store, error) {
	if err := f.checkStore(); err != nil && (opts.RAIDA == nil || !errors.Is(err, engine.ErrNoStore)) {
		return nil, err
	}
	bar := newByteBar("replaying the log")
	defer bar.clear()
	opts.OnReplay = bar.set
	for start := time.Now(); time.Since(start) < lockPatience && ctx.Err() == nil; time.Sleep(lockRetry) {
		if client, err := control.Dial(f.dir()); !errors.Is(err, control.ErrNotRunning) {
			return client, err
		}
		if local, err := control.Open(ctx, f.dir(), opts); !errors.Is(err, engine.ErrLocked) {
			return local, err
		}
	}
	return nil, fmt.Errorf("%s is in use by another command, or by a beacon that is not ready yet: try again when that is done", f.Data)
}

// withStore runs work on the store and closes it.
func (f *storeFlags) withStore(ctx context.Context, opts engine.Options, work func(control.Store) error) error {
	store, err := f.open(ctx, opts)
	if err == nil {
		err = errors.Join(work(store), store.Close())
	}
	return err
}

// interrupted replaces the error of work that a signal ended with what that leaves behind.
func interrupted(ctx context.Context, err error, consequence string) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; " + consequence)
	}
	return err
}

const nothingChanged = "nothing was changed"
