package coins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
)

// ErrChanged is wrapped by the refusal of a Change whose coin does not have the AN that it expects.
var ErrChanged = errors.New("its key has changed meanwhile")

// ownChanges counts the calls that may have changed a page in this process, in any folder. A Folder
// trusts nothing that it cached before the latest. It is global so that no writer can forget a reader.
var ownChanges atomic.Uint64

// Change issues a coin, gives it another AN, or withdraws it. Nil stands for "not issued".
type Change struct {
	Mailbox  qmail.Mailbox
	From, To *qmail.AN
}

// Apply durably makes changes, at most one for each coin, in the coin folder dir, which it creates
// if need be. A server may be reading the folder. It changes nothing unless every coin is as From
// or as To says, so a call can be repeated. After a crash or a failed write, each coin is one or
// the other. A Folder in the same process sees the changes as soon as the call returns.
func Apply(dir string, changes []Change) error { return change(dir, changes, true, (*page).withdraw) }

// Overwrite is Apply that ignores From, for a folder that copies another.
func Overwrite(dir string, changes []Change) error {
	return change(dir, changes, false, (*page).withdraw)
}

// Forget takes coins out of a folder without the mark of a withdrawal, so that a backup keeps them.
func Forget(dir string, mailboxes []qmail.Mailbox) error {
	changes := make([]Change, len(mailboxes))
	for i, m := range mailboxes {
		changes[i].Mailbox = m
	}
	return change(dir, changes, false, (*page).blank)
}

// removal is what becomes of the entry of a coin that is no longer issued.
type removal func(p *page, index int)

func change(dir string, changes []Change, check bool, remove removal) error {
	pages := map[pageID][]Change{}
	for _, c := range changes {
		id, _, ok := locate(c.Mailbox)
		if !ok {
			return fmt.Errorf("no coin page can hold %s", c.Mailbox)
		}
		pages[id] = append(pages[id], c)
	}
	if err := folderAt(dir).Make(); err != nil {
		return err
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	defer lock.Close()
	defer ownChanges.Add(1)
	if check {
		for id, changes := range pages {
			if err := checkPage(dir, id, changes); err != nil {
				return err
			}
		}
	}
	for id, changes := range pages {
		if err := changePage(id.path(dir), changes, remove); err != nil {
			return err
		}
	}
	return nil
}

func readOrBlank(path string) (*page, error) {
	p := new(page)
	if err := p.read(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return p, nil
}

func (p *page) has(m qmail.Mailbox, want *qmail.AN) bool {
	an, issued := p.entry(indexInPage(m))
	if want == nil {
		return !issued
	}
	return issued && an.Equal(*want)
}

func checkPage(dir string, id pageID, changes []Change) error {
	p, err := readOrBlank(id.path(dir))
	if err != nil {
		return err
	}
	for _, c := range changes {
		if p.has(c.Mailbox, c.From) || p.has(c.Mailbox, c.To) {
			continue
		}
		if c.From == nil {
			return fmt.Errorf("%s is %w in %s, with another key", c.Mailbox, ErrIssued, dir)
		}
		return fmt.Errorf("%s in %s: %w", c.Mailbox, dir, ErrChanged)
	}
	return nil
}

// changePage swaps the whole file, so that neither a reader nor a crash finds half a page.
func changePage(path string, changes []Change, remove removal) error {
	p, err := readOrBlank(path)
	if err != nil {
		return err
	}
	before := *p
	for _, c := range changes {
		if c.To != nil {
			p.issue(indexInPage(c.Mailbox), *c.To)
		} else {
			remove(p, indexInPage(c.Mailbox))
		}
	}
	if *p == before {
		return nil
	}
	folder := folderAt(filepath.Dir(path))
	if err := folder.Make(); err != nil {
		return err
	}
	return osfile.Replace(folder, osfile.File{Name: filepath.Base(path), Contents: p[:]})
}

func folderAt(path string) osfile.Dir { return osfile.Dir{Path: path, OnCreate: inheritOwner} }

// Each visits the issued coins of the coin folder dir, by denomination and then by serial.
func Each(dir string, visit func(qmail.Mailbox, qmail.AN) error) error {
	if _, err := statFolder(dir); err != nil {
		return err
	}
	for d := qmail.MinDenomination; d <= qmail.MaxDenomination; d++ {
		pages, err := pagesOf(dir, d)
		if err != nil {
			return err
		}
		for _, id := range pages {
			if err := eachInPage(dir, id, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// pagesOf lists, in order, the pages of a denomination that have a file.
func pagesOf(dir string, d qmail.Denomination) ([]pageID, error) {
	var pages []pageID
	for high := range uint16(256) {
		first := pageID{denomination: d, number: high << 8}
		files, err := os.ReadDir(filepath.Dir(first.path(dir)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, f := range files {
			id := pageID{denomination: d}
			_, err := fmt.Sscanf(f.Name(), "%4x", &id.number)
			isPage := err == nil && filepath.Base(id.path(dir)) == f.Name()
			if isPage {
				pages = append(pages, id)
			}
		}
	}
	return pages, nil
}

func eachInPage(dir string, id pageID, visit func(qmail.Mailbox, qmail.AN) error) error {
	p, err := readOrBlank(id.path(dir))
	if err != nil {
		return err
	}
	for index := range coinsPerPage {
		an, issued := p.entry(index)
		if !issued {
			continue
		}
		if err := visit(id.coinAt(index), an); err != nil {
			return err
		}
	}
	return nil
}
