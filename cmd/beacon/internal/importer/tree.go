// Package importer brings raidax's Tell files into a store. They lie in
//
//	ROOT/<denomination, 2 hex digits>/<serial, decimal>/inbox/*.tell
//
// with one record in each, and are only ever read.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// Tree is the mailboxes under a root.
type Tree struct {
	// Since, unless it is zero, leaves out the files that were modified before it.
	Since time.Time
	// Purges leaves out the files of Tells that were purged.
	Purges Purges

	mailboxes []mailbox
	skipped   []Skip
}

// mailbox has several folders if its number is spelled in several ways, like 7 and 007.
type mailbox struct {
	address qmail.Mailbox
	folders []string
}

// Scan lists the mailboxes under root, without looking into them yet.
func Scan(root string) (*Tree, error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	t := new(Tree)
	for _, entry := range entries {
		path := filepath.Join(root, entry.Name())
		n, err := strconv.ParseUint(entry.Name(), 16, 8)
		if d := qmail.Denomination(n); err == nil && len(entry.Name()) == 2 && d.Valid() {
			t.scanDenomination(path, d)
		} else {
			t.noteStray(path, entry, "not a denomination: 00 to 06, or f8 to ff")
		}
	}
	if len(t.mailboxes) == 0 {
		if i := slices.IndexFunc(t.skipped, func(s Skip) bool { return s.Reason == unreadable }); i >= 0 {
			return nil, fmt.Errorf("%s: %s", t.skipped[i].Path, t.skipped[i].Detail)
		}
		return nil, fmt.Errorf("%s has no mailbox, such as %s", root, filepath.Join(root, "00", "13310", "inbox"))
	}
	t.mergeSpellings()
	return t, nil
}

func (t *Tree) scanDenomination(dir string, d qmail.Denomination) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.skipped = append(t.skipped, cannotRead(dir, err))
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if n, err := strconv.ParseUint(entry.Name(), 10, 32); err == nil && !entry.Type().IsRegular() {
			t.mailboxes = append(t.mailboxes, mailbox{qmail.Mailbox{Denomination: d, Serial: qmail.Serial(n)}, []string{path}})
		} else {
			t.noteStray(path, entry, "not a serial: a decimal number up to 4294967295")
		}
	}
}

// noteStray reports what is out of place, unless it is plainly no mail.
func (t *Tree) noteStray(path string, entry fs.DirEntry, whyNotFolder string) {
	if !entry.Type().IsRegular() {
		t.skipped = append(t.skipped, Skip{path, misplaced, whyNotFolder})
	} else if isTellName(path) {
		t.skipped = append(t.skipped, Skip{path, misplaced, outsideInbox})
	}
}

const outsideInbox = "not in a mailbox's inbox folder"

func (t *Tree) mergeSpellings() {
	slices.SortStableFunc(t.mailboxes, func(a, b mailbox) int {
		return cmp.Or(cmp.Compare(a.address.Denomination, b.address.Denomination), cmp.Compare(a.address.Serial, b.address.Serial))
	})
	merged := t.mailboxes[:1]
	for _, m := range t.mailboxes[1:] {
		if last := &merged[len(merged)-1]; last.address == m.address {
			last.folders = append(last.folders, m.folders...)
		} else {
			merged = append(merged, m)
		}
	}
	t.mailboxes = merged
}

func isTellName(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".tell" || extension == ".tell2"
}

// file is a well-formed Tell and where it lies.
type file struct {
	admin.ImportedTell
	path string
}

// inbox is the files of a mailbox, in the order in which they are published.
type inbox struct {
	files   []file
	older   int
	skipped []Skip
}

func (m mailbox) read(ctx context.Context, since time.Time) inbox {
	var in inbox
	for _, folder := range m.folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			in.skipped = append(in.skipped, cannotRead(folder, err))
		}
		for _, entry := range entries {
			if path := filepath.Join(folder, entry.Name()); strings.EqualFold(entry.Name(), "inbox") {
				in.readFolder(ctx, path, m.address, since)
			} else if isTellName(path) {
				in.skipped = append(in.skipped, Skip{path, misplaced, outsideInbox})
			}
		}
	}
	slices.SortStableFunc(in.files, func(a, b file) int { return a.FileTime.Compare(b.FileTime) }) // Ties go by name.
	return in
}

func (in *inbox) readFolder(ctx context.Context, dir string, address qmail.Mailbox, since time.Time) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		in.skipped = append(in.skipped, cannotRead(dir, err))
	}
	for _, entry := range entries {
		if ctx.Err() != nil {
			return
		}
		f := file{admin.ImportedTell{Mailbox: address}, filepath.Join(dir, entry.Name())}
		if modifiedBefore(f.path, since) {
			in.older++
		} else if skip := f.read(entry); skip != nil {
			in.skipped = append(in.skipped, *skip)
		} else {
			in.files = append(in.files, f)
		}
	}
}

func modifiedBefore(path string, since time.Time) bool {
	if since.IsZero() {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.ModTime().Before(since)
}

func (f *file) read(entry fs.DirEntry) *Skip {
	if !isTellName(f.path) {
		return &Skip{f.path, notATell, "its name ends in neither .tell nor .tell2"}
	}
	if !entry.Type().IsRegular() { // Opening a pipe would wait for ever.
		info, err := os.Stat(f.path)
		if err != nil {
			return new(cannotRead(f.path, err))
		}
		if !info.Mode().IsRegular() {
			return &Skip{f.path, notATell, "not a regular file"}
		}
	}
	b, err := f.contents()
	if err == nil {
		f.Record, err = qmail.ParseRecord(b)
	}
	if errors.Is(err, qmail.ErrRecord) {
		return &Skip{f.path, malformed, err.Error()}
	}
	if err != nil {
		return new(cannotRead(f.path, err))
	}
	return nil
}

// contents takes the time before the bytes, so that a file which raidax rewrites meanwhile is newer
// than its Tell at the next import.
func (f *file) contents() ([]byte, error) {
	r, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // The flag saves four calls of fcntl.
	if err != nil {
		return nil, err
	}
	defer r.Close()
	info, err := r.Stat()
	if err != nil {
		return nil, err
	}
	f.FileTime = info.ModTime()
	if info.Size() > qmail.MaxRecordSize {
		return nil, fmt.Errorf("%w: %d bytes are more than the largest record's %d", qmail.ErrRecord, info.Size(), qmail.MaxRecordSize)
	}
	b := make([]byte, info.Size())
	_, err = io.ReadFull(r, b)
	return b, err
}

func cannotRead(path string, err error) Skip {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Skip{path, unreadable, "cannot be read: " + err.Error()}
}
