package tokens

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/datadir"
)

// File is the Store of a single beacon: one private file in its data directory.
//
// A token is admitted only once it is saved, and is refused even before its removal is. So while the
// beacon runs, a disk that fails never admits more than the operator was told.
type File struct {
	file storedFile

	current atomic.Pointer[contents] // Lookup reads it, and so takes no lock.

	mu sync.Mutex // Held for each read and write of the file. It guards the field below.
	// unsavedRemovals name the tokens that are refused, but that the file may have since a write has failed.
	unsavedRemovals []string
}

// contents is a set, or the reason why the file gave none.
type contents struct {
	set Set
	err error
}

// OpenFile reads the tokens of the store in dataDir, whose lock the caller holds. A missing file has no
// tokens. A file that is damaged or unreadable opens too, but admits nobody: each method says what is wrong.
func OpenFile(dataDir string) (*File, error) {
	if dataDir == "" {
		return nil, errors.New("tokens need a data directory")
	}
	return OpenFileOn(datadir.PrivateFS(dataDir), dataDir), nil
}

// OpenFileOn is OpenFile on any file system.
func OpenFileOn(files vfs.FS, dataDir string) *File {
	f := &File{file: fileIn(files, dataDir)}
	f.load()
	return f
}

// Lookup implements Store.
func (f *File) Lookup(hash Hash) (Token, error) {
	current := f.current.Load()
	if current.err != nil {
		return Token{}, current.err
	}
	return current.set.Lookup(hash)
}

// List implements Store.
func (f *File) List() ([]Token, error) {
	set, err := f.Set()
	return slices.Clone(set.Tokens), err
}

// Set returns all that the file knows.
func (f *File) Set() (Set, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.setLocked()
}

// Add implements Store.
func (f *File) Add(_ context.Context, token Token) (added bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	set, err := f.setLocked()
	if err != nil {
		return false, err
	}
	next, added, err := set.With(token)
	if err != nil || !added {
		return false, err
	}
	if err := f.saveLocked(next); err != nil {
		// The write may have failed only in its last step. If it cannot be undone, Remove can do that later.
		f.noteUnsavedLocked(token.Name)
		_ = f.saveLocked(set)
		return false, fmt.Errorf("the token %s was not added: %w", token.Name, err)
	}
	f.current.Store(&contents{set: next})
	return true, nil
}

// Remove implements Store. If it cannot write, the token is refused all the same for as long as the File
// is in use, and Remove can be repeated.
func (f *File) Remove(_ context.Context, name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	set, err := f.setLocked()
	if err != nil {
		return err
	}
	next, err := set.Without(name)
	isRepeated := slices.Contains(f.unsavedRemovals, name)
	if err != nil && !isRepeated {
		return err
	}
	f.current.Store(&contents{set: next})
	f.noteUnsavedLocked(name)
	if err := f.saveLocked(next); err != nil {
		return fmt.Errorf("the removal of %s is not saved, so the token is refused only until the beacon stops: make room or mend the disk, and remove it again (%w)", name, err)
	}
	return nil
}

func (f *File) noteUnsavedLocked(name string) {
	if !slices.Contains(f.unsavedRemovals, name) {
		f.unsavedRemovals = append(f.unsavedRemovals, name)
	}
}

// setLocked reads a bad file again, so that the operator can mend it without a restart.
func (f *File) setLocked() (Set, error) {
	if f.current.Load().err != nil {
		f.load()
	}
	current := f.current.Load()
	return current.set, current.err
}

func (f *File) load() {
	stored, err := f.file.read()
	if err != nil {
		err = fmt.Errorf("no token is admitted, since %w", err)
	}
	f.current.Store(&contents{set: stored.Set, err: err})
}

func (f *File) saveLocked(set Set) error {
	if err := f.file.write(record{Set: set}); err != nil {
		return err
	}
	f.unsavedRemovals = nil
	return nil
}
