package keystore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// keyFolder is where new key files go. Whoever writes there holds its lock from looking to saving,
// so that no command overwrites a key that another has just issued.
type keyFolder struct {
	dir  string
	held io.Closer // The lock, or nil before it is taken.
}

func (f *keyFolder) disk() osfile.Dir { return osfile.Dir{Path: f.dir} }

// lock makes the folder if need be, and tries whether a file can be written in it.
func (f *keyFolder) lock() error {
	err := f.lockAndProbe()
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err // Without the name of a file that the user never asked for.
	}
	if err != nil {
		return fmt.Errorf("no key can be saved in %s: %w; check --keys", f.dir, err)
	}
	return nil
}

func (f *keyFolder) lockAndProbe() error {
	if err := f.disk().Make(); err != nil {
		return err
	}
	held, err := lockFolder(f.dir)
	if err != nil {
		return err
	}
	f.held = held

	const probe = ".beacon" + osfile.PartialSuffix
	if err := f.disk().Write(probe, nil); err != nil {
		return err
	}
	return f.disk().Remove(probe)
}

func (f *keyFolder) unlock() {
	if f.held != nil {
		_ = f.held.Close() // Nothing was written through it.
	}
}

// find begins a mailbox's step, with the key that the folder has under its name and suffix, if any.
func (f *keyFolder) find(m qmail.Mailbox, suffix string, raida qmail.RAIDA) (step, error) {
	st := step{Result: Result{Mailbox: m, File: filepath.Join(f.dir, coins.Key{Mailbox: m}.FileName()+suffix)}}
	if _, err := os.Lstat(st.File); errors.Is(err, fs.ErrNotExist) { // A link to an unmounted key is not missing.
		return st, nil
	}
	key, err := coins.ReadKey(st.File)
	if err != nil {
		return step{}, err
	}
	if key.Mailbox != m {
		return step{}, fmt.Errorf("%s holds the key of %s; move it away, or choose another folder with --keys", st.File, key.Mailbox)
	}
	st.to = new(key.ANs[raida])
	return st, nil
}

func newKey(m qmail.Mailbox) coins.Key {
	key := coins.Key{Mailbox: m}
	for i := range key.ANs {
		_, _ = rand.Read(key.ANs[i][:]) // It never fails.
	}
	return key
}

func keyFile(path string, key coins.Key) osfile.File {
	return osfile.File{Name: filepath.Base(path), Contents: key.FileContents()}
}

// save also syncs the names of keys that an interrupted command left, if the folder is locked.
func (f *keyFolder) save(files []osfile.File) error {
	if f.held == nil {
		return nil
	}
	if err := replaceFiles(f.disk(), files); err != nil {
		return fmt.Errorf("the keys cannot be saved in %s: %w; check --keys", f.dir, err)
	}
	return nil
}

func (f *keyFolder) discard(files []osfile.File) {
	for _, file := range files {
		_ = f.disk().Remove(file.Name) // If it stays, the next command names it.
	}
}

// promote renames a new key to path, and returns where it put the file that was there, if any.
func promote(newPath, path string) (oldPath string, err error) {
	if exists(path) {
		oldPath = unusedOldName(path)
		if err := os.Rename(path, oldPath); err != nil {
			return "", err
		}
	}
	return oldPath, os.Rename(newPath, path)
}

func unusedOldName(path string) string {
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s.old-%d", path, n)
		if !exists(name) {
			return name
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
