package keystore

import (
	"crypto/rand"
	"errors"
	"fmt"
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
	dir    string
	locked *os.File
}

func (f *keyFolder) disk() osfile.Dir { return osfile.Dir{Path: f.dir} }

// lock makes the folder if need be, and tries whether a file can be written in it.
func (f *keyFolder) lock() error {
	const probe = ".beacon" + osfile.PartialSuffix
	err := f.disk().Make()
	if err == nil {
		f.locked, err = os.Open(f.dir)
	}
	if err == nil {
		err = lockFile(f.locked)
	}
	if err == nil {
		err = f.disk().Write(probe, nil)
	}
	if err == nil {
		err = f.disk().Remove(probe)
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err // Without the name of a file that the user never asked for.
	}
	if err != nil {
		return fmt.Errorf("no key can be saved in %s: %w; check --keys", f.dir, err)
	}
	return nil
}

func (f *keyFolder) unlock() {
	if f.locked != nil {
		_ = f.locked.Close() // Nothing was written through it.
	}
}

func (f *keyFolder) find(m qmail.Mailbox, suffix string, raida qmail.RAIDA) (step, error) {
	st := step{Result: Result{Mailbox: m, File: filepath.Join(f.dir, coins.Key{Mailbox: m}.FileName()+suffix)}}
	if _, err := os.Lstat(st.File); errors.Is(err, fs.ErrNotExist) { // A link to an unmounted key is not missing.
		return st, nil
	}
	key, err := coins.ReadKey(st.File)
	if err == nil && key.Mailbox != m {
		err = fmt.Errorf("%s holds the key of %s; move it away, or choose another folder with --keys", st.File, key.Mailbox)
	}
	st.to = new(key.ANs[raida])
	return st, err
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
	if f.locked == nil {
		return nil
	}
	if err := osfile.Replace(f.diskFor(len(files)), files...); err != nil {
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
func (f *keyFolder) promote(newPath, path string) (oldPath string, err error) {
	for n := 1; exists(path); n++ {
		if oldPath = fmt.Sprintf("%s.old-%d", path, n); !exists(oldPath) {
			if err := os.Rename(path, oldPath); err != nil {
				return "", err
			}
		}
	}
	return oldPath, os.Rename(newPath, path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
