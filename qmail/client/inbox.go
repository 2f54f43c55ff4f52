package client

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
)

var errInboxInUse = errors.New("in use by another listener")

// Inbox is a Store in a directory. Each record is a file of its own, GUID-SENDER-HASH.tell, byte
// for byte as its sender wrote it; inbox.json holds the rest. Files appear whole or not at all.
//
// A delivered Tell's file may be moved away. That Tell then counts as new if a beacon lists it again.
type Inbox struct {
	dir  string
	disk disk
	lock io.Closer

	mu          sync.Mutex // Guards what follows, and is held for the whole of each write.
	state       inboxState
	undelivered []Tell
	known       map[tellID]bool
	err         error // After a failed write, memory may be ahead of the disk, so nothing more is written.
}

var _ Store = (*Inbox)(nil)

// OpenInbox opens the inbox of a mailbox, and creates it if need be. It fails while another Inbox
// has the directory open.
func OpenInbox(dir string, mailbox qmail.Mailbox) (*Inbox, error) {
	lock, err := lockInbox(dir)
	if errors.Is(err, errInboxInUse) {
		return nil, fmt.Errorf("inbox %s is %w; stop that one, or give this one another directory", dir, err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open inbox %s: %w", dir, err)
	}
	in := &Inbox{dir: dir, disk: osDisk{osfile.Dir{Path: dir}}, lock: lock}
	if err := in.load(mailbox); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("inbox %s: %w", dir, err)
	}
	return in, nil
}

var tellFileName = regexp.MustCompile(`^[0-9a-f]{32}-[0-9a-f]{10}-[0-9a-f]{16}\.tell$`)

// tellID is GUID-SENDER, which all forms of a Tell share. Another recipient knows the GUID too,
// and what it sends under it, as on the second beacon, must not pass for an edit.
type tellID string

func idOf(fileName string) tellID { return tellID(fileName[:strings.LastIndexByte(fileName, '-')]) }

func fileOf(record qmail.Record) string {
	sum := sha256.Sum256(record)
	return fmt.Sprintf("%s-%x-%x.tell", record.GUID(), record.Sender().Append(nil), sum[:8])
}

func (in *Inbox) load(mailbox qmail.Mailbox) error {
	found, err := in.readState(mailbox)
	if err != nil {
		return err
	}
	names, err := in.disk.list()
	if err != nil {
		return err
	}
	in.known = map[tellID]bool{}
	for _, name := range names {
		whole, partial := strings.CutSuffix(name, osfile.PartialSuffix)
		if !tellFileName.MatchString(whole) {
			continue
		}
		if partial {
			_ = in.disk.Remove(name) // If it stays, it only takes space.
		} else {
			in.known[idOf(name)] = true
		}
	}
	if !found {
		in.state = newInboxState(mailbox)
		return in.writeState()
	}
	maps.DeleteFunc(in.state.Edits, func(id tellID, _ latestEdit) bool { return !in.known[id] })
	// After a kill, files that we can read may still be unsynced, and cursors are about to pass them.
	return in.disk.Sync()
}

// Close lets another listener have the directory.
func (in *Inbox) Close() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.err = fmt.Errorf("inbox %s: %w", in.dir, fs.ErrClosed)
	return in.lock.Close()
}

// Path is the file in which the inbox keeps a record.
func (in *Inbox) Path(record qmail.Record) string { return filepath.Join(in.dir, fileOf(record)) }

// change runs a write, unless an earlier one has failed.
func (in *Inbox) change(write func() error) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err != nil {
		return in.err
	}
	if err := write(); err != nil {
		in.err = fmt.Errorf("inbox %s: %w; nothing is lost, so mend that and listen again", in.dir, err)
	}
	return in.err
}

// Device implements Store.
func (in *Inbox) Device() (qmail.Device, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.state.Device, in.err
}

// Add implements Store. It lists the Tells as undelivered before it writes their files: a file
// that no list named would pass for delivered after a crash.
func (in *Inbox) Add(tells []Tell) ([]Tell, error) {
	var added []Tell
	err := in.change(func() error {
		sifted, err := in.sift(tells)
		if err != nil {
			return err
		}
		added = sifted.fresh
		if len(added) == 0 && !sifted.editsChanged {
			return nil
		}
		in.undelivered = append(in.undelivered, added...)
		if err := in.writeState(); err != nil {
			return err
		}
		return osfile.Replace(in.disk, sifted.files...)
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

// sifting is what a call of Add has to write.
type sifting struct {
	fresh        []Tell
	files        []osfile.File
	editsChanged bool
}

// sift picks out the Tells that have no file yet or a damaged one, and the edits that go back to
// the bytes of an earlier file. The caller holds mu.
func (in *Inbox) sift(tells []Tell) (sifting, error) {
	var s sifting
	toWrite := map[string]bool{} // By file name, since a list may hold the same bytes twice.
	for _, tell := range tells {
		name := fileOf(tell.Record)
		id := idOf(name)
		stored, err := in.disk.read(name, qmail.MaxRecordSize)
		missing := errors.Is(err, fs.ErrNotExist)
		if err != nil && !missing && !errors.Is(err, errOversize) {
			return sifting{}, err
		}
		needsFile := !toWrite[name] && !bytes.Equal(stored, tell.Record)
		latest := in.state.Edits[id]
		switch {
		case needsFile:
			tell.Edit = missing && in.known[id]
			toWrite[name] = true
			in.known[id] = true
			s.files = append(s.files, osfile.File{Name: name, Contents: tell.Record})
		case latest.replacedBy(tell, name):
			tell.Edit = true
		default:
			changed := latest.note(tell, name)
			s.editsChanged = s.editsChanged || changed
			continue
		}
		tell.Record = bytes.Clone(tell.Record) // It shares the memory of a whole reply.
		s.fresh = append(s.fresh, tell)
		if tell.Edit {
			in.state.setLatestEdit(tell, name)
		}
	}
	return s, nil
}

// Undelivered implements Store.
func (in *Inbox) Undelivered() ([]Tell, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err != nil {
		return nil, in.err
	}
	return slices.Clone(in.undelivered), nil
}

// MarkDelivered implements Store.
func (in *Inbox) MarkDelivered(n int) error {
	return in.change(func() error {
		if n < 0 || n > len(in.undelivered) {
			return fmt.Errorf("cannot mark %d of %d undelivered Tells", n, len(in.undelivered))
		}
		in.undelivered = slices.Delete(in.undelivered, 0, n)
		return in.writeState()
	})
}

// Position implements Store.
func (in *Inbox) Position(beacon qmail.RAIDA) (Position, bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err != nil {
		return Position{}, false, in.err
	}
	saved, found := in.state.Beacons[beacon]
	return Position{Cursor: saved.Cursor, Acks: slices.Clone(saved.Acks), Recovering: saved.Recovering}, found, nil
}

// SetPosition implements Store.
func (in *Inbox) SetPosition(beacon qmail.RAIDA, p Position) error {
	return in.change(func() error {
		in.state.Beacons[beacon] = savedPosition{Cursor: p.Cursor, Acks: slices.Clone(p.Acks), Recovering: p.Recovering}
		return in.writeState()
	})
}
