package engine

import (
	"errors"
	"path/filepath"

	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/qmail"
)

// This file is for programs and packages that deal with a store's directory as a whole.

// ReadRAIDA returns the RAIDA id of the store in dir, even while it is open, or ErrNoStore.
func ReadRAIDA(dir string) (qmail.RAIDA, error) { return datadir.ReadRAIDA(dir) }

// CoinsDir is where the store in dir keeps the keys of its own mailboxes. The engine only keeps it private.
func CoinsDir(dir string) string { return filepath.Join(dir, datadir.CoinsDir) }

// ControlSocket is where the process that serves the store in dir listens for its operator.
func ControlSocket(dir string) string { return filepath.Join(dir, datadir.ControlSocket) }

// DamagedDir is where Repair keeps the damaged bytes of the store in dir.
func DamagedDir(dir string) string { return filepath.Join(dir, datadir.DamagedDir) }

// Pin lists the files that make up the store up to its durable end, and keeps the reaper and the
// compressor from removing them until release is called. The index is not among them.
func (e *Engine) Pin() (files []File, release func(), err error) {
	if err := e.calls.enter(); err != nil {
		return nil, nil, err
	}
	defer e.calls.leave()
	return e.parts.Dir.Pin(e.parts.Log)
}

// OpenParts opens a store without its index and its journal, for the package that changes which
// journal it has. The caller closes the parts.
func OpenParts(dir string, opts Options) (*commit.Parts, error) {
	opts.anyJournal = true
	return openWithoutIndex(dir, opts)
}

// openWithoutIndex returns parts that have their log and state, and that nobody is served from.
func openWithoutIndex(dir string, opts Options) (*commit.Parts, error) {
	if opts.ReadOnly {
		return nil, commit.ErrReadOnly
	}
	opts.Journal = nil
	e, err := assemble(dir, opts)
	if err != nil {
		return nil, err
	}
	e.watches.Close()
	if err := e.parts.LoadState(); err != nil {
		return nil, errors.Join(err, e.parts.Close())
	}
	return e.parts, nil
}
