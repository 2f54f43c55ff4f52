package coins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
)

// ErrChanged is wrapped by the refusal of a Change whose coin does not have the AN that it expects.
var ErrChanged = errors.New("its key has changed meanwhile")

// Change issues a coin, gives it another AN, or withdraws it. Nil stands for "not issued".
type Change struct {
	Mailbox  qmail.Mailbox
	From, To *qmail.AN
}

// Apply durably makes changes, at most one for each coin, in the coin folder dir, which it creates
// if need be. A server may be reading the folder. It changes nothing unless every coin is as From
// or as To says, so a call can be repeated. After a crash or a failed write, each coin is one or
// the other.
func Apply(dir string, changes []Change) error { return change(dir, changes, true) }

// Overwrite is Apply that ignores From, for a folder that copies another.
func Overwrite(dir string, changes []Change) error { return change(dir, changes, false) }

func change(dir string, changes []Change, check bool) error {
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
	if check {
		for id, changes := range pages {
			if err := checkPage(dir, id, changes); err != nil {
				return err
			}
		}
	}
	for id, changes := range pages {
		if err := changePage(id.path(dir), changes); err != nil {
			return err
		}
	}
	return nil
}

func readOrBlank(path string) (*page, error) {
	p := new(page)
	if err := p.read(path); !errors.Is(err, fs.ErrNotExist) {
		return p, err
	}
	return p, nil
}

func (p *page) has(m qmail.Mailbox, want *qmail.AN) bool {
	an, issued := p.entry(int(m.Serial % coinsPerPage))
	return issued == (want != nil) && (!issued || an.Equal(*want))
}

func checkPage(dir string, id pageID, changes []Change) error {
	p, err := readOrBlank(id.path(dir))
	if err != nil {
		return err
	}
	for _, c := range changes {
		switch {
		case p.has(c.Mailbox, c.From) || p.has(c.Mailbox, c.To):
		case c.From == nil:
			return fmt.Errorf("%s is %w in %s, with another key", c.Mailbox, ErrIssued, dir)
		default:
			return fmt.Errorf("%s in %s: %w", c.Mailbox, dir, ErrChanged)
		}
	}
	return nil
}

// changePage swaps the whole file, so that neither a reader nor a crash finds half a page.
func changePage(path string, changes []Change) error {
	p, err := readOrBlank(path)
	if err != nil {
		return err
	}
	before := *p
	for _, c := range changes {
		if place := int(c.Mailbox.Serial % coinsPerPage); c.To != nil {
			p.issue(place, *c.To)
		} else {
			p.withdraw(place)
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
		for high := range 256 {
			files, err := os.ReadDir(filepath.Dir(pageID{d, uint16(high << 8)}.path(dir)))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			for _, f := range files {
				id := pageID{denomination: d}
				if _, err := fmt.Sscanf(f.Name(), "%4x", &id.number); err != nil || filepath.Base(id.path(dir)) != f.Name() {
					continue
				}
				if err := eachInPage(dir, id, visit); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func eachInPage(dir string, id pageID, visit func(qmail.Mailbox, qmail.AN) error) error {
	p, err := readOrBlank(id.path(dir))
	for place := 0; place < coinsPerPage && err == nil; place++ {
		if an, issued := p.entry(place); issued {
			err = visit(qmail.Mailbox{Denomination: id.denomination, Serial: qmail.Serial(int(id.number)*coinsPerPage + place)}, an)
		}
	}
	return err
}
