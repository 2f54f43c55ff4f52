package datadir

import (
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/internal/durable"
	"github.com/beacon/beacon/log"
)

// OpenLog opens the store's log. The directory remembers the damage that is found in it.
func (d *Dir) OpenLog() (*event.Log, error) {
	if !d.config.ReadOnly {
		skipped, err := loadSkippedDamage(d.folder)
		if err != nil {
			return nil, err
		}
		d.skipped = skipped
	}
	l, err := log.Open(d.Path(LogDir), log.Options{
		FS:           d.fs,
		SegmentSize:  d.config.SegmentSize,
		MaxOpenFiles: d.config.SegmentFiles,
		ReadOnly:     d.config.ReadOnly,
		Logger:       d.config.Logger,
	})
	if err != nil {
		return nil, err
	}
	if torn := l.Torn(); torn != nil {
		d.config.Logger.Warn("cut an unfinished batch from the end of the log",
			"file", torn.File, "byte", torn.Position, "bytes", uint64(torn.To-torn.From))
	}
	return event.NewLog(l, d.config.Logger, d.rememberDamage), nil
}

// rememberDamage is the log's event.DamageHandler.
func (d *Dir) rememberDamage(damage *event.Damage) (consequence string) {
	if !damage.CostsRecords() {
		return "all is served; run beacon verify"
	}
	if d.Membership().Journal != "" {
		d.markMemberDamaged()
		return "this node serves nothing until you stop it, run beacon repair --apply and start it"
	}
	if !d.config.ReadOnly {
		if err := d.skipped.add(damage); err != nil {
			d.config.Logger.Error("cannot note the damage; run beacon rebuild if its records are put back", "error", err)
		}
	}
	return "the rest is served; run beacon verify"
}

// markMemberDamaged lasts as long as the index: a replay that has passed over the damage leaves one in
// which nothing shows that a Tell is missing.
func (d *Dir) markMemberDamaged() {
	d.damaged.Store(true)
	if d.config.ReadOnly {
		return
	}
	if err := d.ChangeMembership(func(m *Membership) { m.Damaged = true }); err != nil {
		d.config.Logger.Error("cannot note the damage; run beacon repair --apply before this node starts again", "error", err)
	}
}

// ForgetMemberDamage is for a member whose index has been destroyed. The replay that builds the next
// one meets whatever damage is still there.
func (d *Dir) ForgetMemberDamage() error {
	if err := d.ChangeMembership(func(m *Membership) { m.Damaged = false }); err != nil {
		return err
	}
	d.damaged.Store(false)
	return nil
}

// DiscardLog removes every segment of a member's log, which it is about to receive again. The store
// gives up its id first, as in Join, so that it opens with an empty log.
func (d *Dir) DiscardLog(mirror *event.Mirror) error {
	if err := d.changeIdentity(func(id *identity) { id.ID = 0 }); err != nil {
		return err
	}
	return mirror.Clear()
}

// KeepDamagedBytes copies them into DamagedDir.
func (d *Dir) KeepDamagedBytes(events *event.Log, damage *event.Damage) error {
	if err := d.fs.MkdirAll(d.Path(DamagedDir), 0o700); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%d", d.fs.PathBase(damage.File), damage.Position)
	err := d.replaceFile(d.fs.PathJoin(DamagedDir, name), func(w io.Writer) error { return events.CopyDamage(w, damage) })
	return errors.Join(err, durable.SyncDir(d.fs, d.root))
}

// File is one file of a copy of the store.
type File struct {
	Path string // Within the data directory, with forward slashes.
	Size int64  // Only the first Size bytes belong in the copy.

	// Only a segment has these. Other files are small, and are replaced whole.
	Epoch string       // Of two segments with one name and epoch, the shorter is the start of the longer. Empty if the header is lost.
	End   event.Offset // Where its records end in the log.
}

// Pin lists the files that make up the store up to its durable end, and keeps them on disk until
// release is called. The index is not among them.
func (d *Dir) Pin(events *event.Log) (files []File, release func(), err error) {
	segments, otherLogFiles, release := events.Pin()
	for _, segment := range segments {
		file := File{Path: path.Join(LogDir, segment.Name), Size: segment.Size, End: segment.End}
		if segment.State != nil {
			file.Epoch = fmt.Sprintf("%016x", uint64(segment.Epoch))
		}
		files = append(files, file)
	}
	var smallFiles []string
	for _, name := range otherLogFiles {
		smallFiles = append(smallFiles, path.Join(LogDir, name))
	}
	smallFiles = append(smallFiles, IdentityFile)
	for _, name := range smallFiles {
		info, err := d.fs.Stat(d.Path(name))
		if err != nil {
			release()
			return nil, nil, err
		}
		files = append(files, File{Path: name, Size: info.Size()})
	}
	return files, release, nil
}
