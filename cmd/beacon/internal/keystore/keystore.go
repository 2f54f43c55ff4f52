// Package keystore issues, re-keys and removes the mailboxes of a store's embedded key store, and
// keeps their owners' key files in step with it.
//
// A key file is durable before its coin is, and none that ever opened a mailbox is overwritten. So
// no crash leaves a mailbox whose key nobody has, and repeating a call finishes its work.
package keystore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const defaultRAIDA qmail.RAIDA = 11

// Store is the embedded key store of a data directory.
type Store struct {
	// Commit makes changes durable and visible, as coins.Apply does. Every change goes through it.
	Commit func(context.Context, []coins.Change) error
	// OnProgress is called now and then with mailboxes.
	OnProgress func(done, total int64)

	dir    string
	raida  qmail.RAIDA
	exists bool
	pages  *coins.Folder // Nil if no coin was ever issued.
}

// Open changes nothing. If dir holds no store, Add will make one for raida, which may be nil.
func Open(dir string, raida *qmail.RAIDA) (*Store, error) {
	id, err := engine.ReadRAIDA(dir)
	s := &Store{dir: dir, raida: id, exists: err == nil, OnProgress: func(_, _ int64) {}}
	missing := errors.Is(err, engine.ErrNoStore)
	switch {
	case missing && raida != nil:
		s.raida = *raida
	case missing:
		s.raida = defaultRAIDA
	case err != nil:
		return nil, err
	case raida != nil && id != *raida:
		return nil, fmt.Errorf("%s belongs to RAIDA %d, not %d; check --data and --raida-id", dir, id, *raida)
	}
	folder := engine.CoinsDir(dir)
	s.Commit = func(_ context.Context, changes []coins.Change) error { return coins.Apply(folder, changes) }
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	s.pages, err = coins.OpenFolder(folder)
	return s, err
}

// create records the RAIDA id, because the coins hold that RAIDA's ANs only. Served under another
// id they would refuse every key, and nothing would say why.
func (s *Store) create(ctx context.Context) error {
	e, err := engine.Open(ctx, s.dir, engine.Options{RAIDA: &s.raida, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		return e.Close()
	}
	if id, readErr := engine.ReadRAIDA(s.dir); readErr == nil && id == s.raida {
		return nil // A server has just made it.
	}
	return err
}

// an is nil for a coin that is not issued.
func (s *Store) an(m qmail.Mailbox) (*qmail.AN, error) {
	if s.pages == nil {
		return nil, nil
	}
	an, err := s.pages.AN(m)
	if errors.Is(err, coins.ErrNotIssued) {
		return nil, nil
	}
	return &an, err
}

// Outcome is what became of a mailbox.
type Outcome string

// The outcomes, as JSON shows them.
const (
	Issued    Outcome = "issued"   // With a new key.
	Enrolled  Outcome = "enrolled" // With a key that existed.
	Rekeyed   Outcome = "rekeyed"  // With either.
	Removed   Outcome = "removed"
	Unchanged Outcome = "unchanged" // It was as asked already.
)

// Result is one mailbox's part of a call.
type Result struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Outcome Outcome       `json:"outcome"`
	File    string        `json:"key_file,omitempty"`
	OldFile string        `json:"old_key_file,omitempty"` // Where the file that had that name went.
}

func refused(err error) error { return fmt.Errorf("%w. Nothing was changed", err) }

// Remove withdraws coins, and leaves their key files and their Tells alone. That none of them is
// issued is an error, since it is more likely a slip than a repetition.
func (s *Store) Remove(ctx context.Context, selected *Selection) ([]Result, error) {
	steps, err := selected.readKeys(ctx, s.raida)
	if err != nil {
		return nil, refused(err)
	}
	mailboxes := selected.mailboxes
	if selected.hasKeys() {
		mailboxes = nil
		for _, st := range steps {
			mailboxes = append(mailboxes, st.Mailbox)
		}
	}
	var changes []coins.Change
	results := make([]Result, len(mailboxes))
	for i, m := range mailboxes {
		an, err := s.an(m)
		if err != nil {
			return nil, refused(err)
		}
		if an == nil {
			results[i] = Result{Mailbox: m, Outcome: Unchanged}
			continue
		}
		results[i] = Result{Mailbox: m, Outcome: Removed}
		changes = append(changes, coins.Change{Mailbox: m, From: an})
	}
	if len(changes) == 0 {
		return nil, refused(s.notIssued(mailboxes[0]))
	}
	return results, s.Commit(ctx, changes)
}

func (s *Store) notIssued(m qmail.Mailbox) error {
	return fmt.Errorf("%s is not issued in the embedded key store of %s", m, s.dir)
}
