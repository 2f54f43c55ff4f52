package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/volume"
	"github.com/beacon/beacon/internal/durable"
	"github.com/beacon/beacon/log"
)

// target is the directory that a restore fills. Its folders may be mounts, so nothing can be made
// aside and renamed into place. Instead a marker keeps the engine out until the last step, and lists
// the files that the restore writes, so that a repeat removes those and no others.
type target struct{ folder }

// leftovers lists the files of an interrupted restore, and refuses a directory that has any other.
func (t target) leftovers() ([]string, error) {
	listed, err := t.read(volume.RestoreMarker)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ours := map[string]bool{}
	for name := range strings.FieldsSeq(string(listed)) {
		ours[stem(name)] = true
	}
	return t.leftoversIn(".", ours)
}

func (t target) leftoversIn(dir string, ours map[string]bool) (files []string, err error) {
	names, err := t.list(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		switch name = path.Join(dir, name); {
		case name == volume.RestoreMarker, name == volume.RestoreMarker+durable.TemporarySuffix:
		case ours[stem(name)]:
			files = append(files, name)
		case name == logDir, name == indexDir, name == coinsDir, pageFolderForm.MatchString(name):
			if err := t.checkLink(name); err != nil {
				return nil, err
			}
			inner, err := t.leftoversIn(name, ours)
			if err != nil {
				return nil, err
			}
			files = append(files, inner...)
		default:
			return nil, fmt.Errorf("%s is not empty (it has %s), and a restore overwrites nothing: move it away, or choose another directory", t.dir, name)
		}
	}
	return files, nil
}

// checkLink refuses a name that is listed but leads nowhere.
func (t target) checkLink(name string) error {
	_, err := t.fs.Stat(t.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is a link to a folder that is missing: mount its disk, or make the folder", t.path(name))
	}
	return err
}

// stem is the same for a segment in either form, and for a file and its temporary one.
func stem(name string) string {
	stem, _, _ := strings.Cut(name, ".")
	return stem
}

// begin leaves the marker and an empty log.
func (t target) begin(files []entry) error {
	leftovers, err := t.leftovers()
	if err != nil {
		return err
	}
	for _, name := range leftovers {
		if err := errors.Join(t.fs.Remove(t.path(name)), t.sync(path.Dir(name))); err != nil {
			return err
		}
	}
	// What was removed before a kill may still come back, until its folder is synced.
	if err := t.syncIfThere(logDir); err != nil {
		return err
	}
	if err := t.writeMarker(files); err != nil {
		return err
	}
	return t.make(logDir)
}

func (t target) writeMarker(files []entry) error {
	var listed []byte
	for _, c := range files {
		listed = fmt.Appendln(listed, c.Path)
	}
	return t.replace(volume.RestoreMarker, listed)
}

// resetCursors adds a segment to the restored files, which the marker must list before it is there.
func (t target) resetCursors(restored []entry) error {
	name, err := log.NextSegmentName(t.fs, t.path(logDir))
	if err != nil {
		return err
	}
	added := entry{Path: path.Join(logDir, name)}
	if err := t.writeMarker(append(slices.Clone(restored), added)); err != nil {
		return err
	}
	return engine.ResetCursors(t.fs, t.dir)
}

func (t target) syncIfThere(dir string) error {
	if err := t.sync(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (t target) finish() error {
	if err := t.fs.Remove(t.path(volume.RestoreMarker)); err != nil {
		return err
	}
	return t.sync(".")
}

// leaveCluster makes a member's store a single beacon's, since its log now parts from the journal.
func (t target) leaveCluster() error {
	return t.changeMembership(func(m *engine.Membership) { *m = engine.Membership{} })
}

// markRestored has a member's cursors expire if it goes on without its journal.
func (t target) markRestored() error {
	return t.changeMembership(func(m *engine.Membership) { m.Restored = true })
}

// changeMembership leaves a single beacon's store alone.
func (t target) changeMembership(change func(*engine.Membership)) error {
	b, err := t.read(identityFile)
	if err != nil {
		return err
	}
	membership, isMember := membershipIn(b)
	if !isMember {
		return nil
	}
	var fields map[string]any
	if err := json.Unmarshal(b, &fields); err != nil {
		return err
	}
	change(&membership)
	fields["cluster"] = membership
	if membership == (engine.Membership{}) {
		delete(fields, "cluster")
	}
	b, err = json.Marshal(fields)
	if err != nil {
		return err
	}
	return t.replace(identityFile, append(b, '\n'))
}

// membershipIn takes a garbled identity for a single beacon's. The engine says what to do about it.
func membershipIn(identity []byte) (m engine.Membership, isMember bool) {
	var fields struct{ Cluster engine.Membership }
	_ = json.Unmarshal(identity, &fields)
	return fields.Cluster, fields.Cluster != engine.Membership{}
}
