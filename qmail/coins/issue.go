package coins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/beacon/beacon/qmail"
)

// ErrIssued is wrapped by the refusal to give an issued coin another AN.
var ErrIssued = errors.New("already issued")

// Issue durably gives a coin its AN in the coin folder dir, which it creates if need be. A server
// may be reading the folder. Repeating a call changes nothing, and an issued coin is never
// overwritten.
func Issue(dir string, m qmail.Mailbox, an qmail.AN) error {
	return IssueRange(dir, m, 1, func(qmail.Mailbox) qmail.AN { return an })
}

// IssueRange is Issue for count coins with consecutive serials, at one write for each page.
// After an error, the pages before the one that failed stay issued.
func IssueRange(dir string, first qmail.Mailbox, count int, anOf func(qmail.Mailbox) qmail.AN) error {
	if _, _, ok := locate(first); !ok || count > int(MaxSerial-first.Serial)+1 {
		return fmt.Errorf("cannot issue %d from %s on: coin pages hold denominations %d to %d and serials up to %d",
			count, first, qmail.MinDenomination, qmail.MaxDenomination, MaxSerial)
	}
	if err := makeFolder(dir); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := lockFolder(lock); err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	for count > 0 {
		n := min(count, coinsPerPage-int(first.Serial%coinsPerPage))
		if err := issueInPage(dir, first, n, anOf); err != nil {
			return err
		}
		first.Serial, count = first.Serial+qmail.Serial(n), count-n
	}
	return nil
}

func issueInPage(dir string, m qmail.Mailbox, count int, anOf func(qmail.Mailbox) qmail.AN) error {
	id, first, _ := locate(m)
	path, changed := id.path(dir), false
	var p page
	if err := p.read(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for place := first; place < first+count; place++ {
		an := anOf(m)
		if held, issued := p.entry(place); !issued {
			p.issue(place, an)
			changed = true
		} else if !held.Equal(an) {
			return fmt.Errorf("%s is %w in %s, with another key", m, ErrIssued, dir)
		}
		m.Serial++
	}
	if !changed {
		return nil
	}
	return p.replace(path)
}

// replace swaps the whole file, so that neither a reader nor a crash finds half a page.
// The caller holds the folder's lock.
func (p *page) replace(path string) error {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = f.Write(p[:])
	if err = errors.Join(err, inheritOwner(f.Name()), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return syncFolder(filepath.Dir(path))
}

// makeFolder is os.MkdirAll that survives a crash.
func makeFolder(dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(inheritOwner(dir), syncFolder(parent))
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" { // It cannot sync a folder.
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
