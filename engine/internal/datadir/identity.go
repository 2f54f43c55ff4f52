package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// Format is the version of a store as a whole.
const Format = 2

// identity is the contents of IdentityFile.
type identity struct {
	Format int          `json:"format"`
	RAIDA  *qmail.RAIDA `json:"raida"`
	// ID is set once the store has a log, and so also says that an empty one is not its own.
	ID       event.StoreID `json:"id,omitempty,string"`
	OlderLog bool          `json:"older_log,omitempty"`

	Cluster Membership `json:"cluster,omitzero"`
	// Rewound says that a restore took the log back, and that the store has founded no cluster since.
	// It joins none, since that would bring it the events that were undone.
	Rewound bool `json:"rewound,omitempty"`
}

func (id identity) exists() bool { return id.Format != 0 }

// StoredID is the store's id, or zero if it has never had a log.
func (d *Dir) StoredID() event.StoreID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stored.ID
}

// ReadRAIDA returns the RAIDA id of the store in dir, even while it is open, or ErrNoStore.
func ReadRAIDA(dir string) (qmail.RAIDA, error) {
	f := folder{vfs.Default, dir}
	if err := f.checkNotRestoring(); err != nil {
		return 0, err
	}
	stored, err := f.readIdentity()
	if err != nil {
		return 0, err
	}
	return *stored.RAIDA, nil
}

func (f folder) readIdentity() (identity, error) {
	text, err := f.readFile(IdentityFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return identity{}, fmt.Errorf("%w in %s", ErrNoStore, f.root)
	case errors.Is(err, syscall.ENOTDIR):
		return identity{}, fmt.Errorf("%s is not a directory", f.root)
	case err != nil:
		return identity{}, err
	}
	var id identity
	err = json.Unmarshal(text, &id)
	if id.Format > Format {
		return identity{}, fmt.Errorf("%s has store format %d, and this version reads up to %d: upgrade Beacon", f.root, id.Format, Format)
	}
	hasRAIDA := id.RAIDA != nil && *id.RAIDA < qmail.RAIDACount
	if err != nil || id.Format < 1 || !hasRAIDA {
		return identity{}, fmt.Errorf("%s is garbled: delete it, and the next start with the store's RAIDA id writes it again", f.Path(IdentityFile))
	}
	return id, nil
}

// identify reads IdentityFile, and settles the RAIDA id. A store that is yet to be created has no such file.
func (d *Dir) identify() (err error) {
	if err := d.checkNotRestoring(); err != nil {
		return err
	}
	wanted := d.config.RAIDA
	mayCreate := wanted != nil && !d.config.ReadOnly
	d.stored, err = d.readIdentity()
	if errors.Is(err, ErrNoStore) && mayCreate {
		d.owner.RAIDA = *wanted
		return nil
	}
	if err != nil {
		return err
	}
	if wanted != nil && *wanted != *d.stored.RAIDA {
		return wrongRAIDA(d.root, *d.stored.RAIDA, *wanted)
	}
	d.owner.RAIDA = *d.stored.RAIDA
	return nil
}

func wrongRAIDA(dir string, has, wanted qmail.RAIDA) error {
	return fmt.Errorf("%s is the store of RAIDA %d, not %d: use that id or another directory", dir, has, wanted)
}

// recognizeLog refuses a log that is not this store's, by its newest header, and settles the store's id.
func (d *Dir) recognizeLog(newestHeader []byte, hasLog bool) error {
	header, readable := event.DecodeHeader(newestHeader)
	writer := header.Owner
	hadLog := d.stored.Format == 1 || d.stored.ID != 0
	isOurOlderLog := writer.ID == 0 && d.stored.OlderLog
	switch {
	case hadLog && !hasLog:
		return d.lostLog("is empty, but this store had a log")
	case readable && writer.RAIDA != d.owner.RAIDA:
		return wrongRAIDA(d.Path(LogDir), writer.RAIDA, d.owner.RAIDA)
	case readable && hadLog && writer.ID != d.stored.ID && !isOurOlderLog:
		return d.lostLog("is another store's")
	}

	d.owner.ID = cmp.Or(d.stored.ID, writer.ID)
	logHasNoID := hasLog && d.owner.ID == 0
	d.olderLog = d.stored.OlderLog || logHasNoID
	for d.owner.ID == 0 {
		d.owner.ID = event.StoreID(rand.Uint64())
	}
	return nil
}

// lostLog names a way to start afresh that cannot stay switched on by mistake, as a flag could.
func (d *Dir) lostLog(what string) error {
	return fmt.Errorf("%s %s: mount its disk, or restore a backup. To give up the old Tells and start afresh with what is there, delete %s",
		d.Path(LogDir), what, d.Path(IdentityFile))
}

// SaveIdentity creates the store, raises its format, or notes that it has a log, if any of that is due.
func (d *Dir) SaveIdentity(events *event.Log) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.stored
	now := identity{Format: Format, RAIDA: &d.owner.RAIDA, Cluster: before.Cluster, Rewound: before.Rewound}
	hasLog := events.End() > 0
	if hasLog {
		now.ID = d.owner.ID
	}
	if before.Format == now.Format && before.ID == now.ID {
		return nil
	}
	now.OlderLog = hasLog && (d.olderLog || beginsInFormat1(events))
	if err := d.writeIdentityLocked(now); err != nil {
		return err
	}
	if !before.exists() && !hasLog {
		d.config.Logger.Info("created a new store", "data", d.root, "raida", d.owner.RAIDA)
	}
	if before.exists() && before.Format < now.Format {
		d.config.Logger.Info("raised the store's format; older versions cannot open it any more", "from", before.Format, "to", now.Format)
	}
	return nil
}

// beginsInFormat1 reports whether the log has segments that name no store. A restore can make one of
// them the newest again.
func beginsInFormat1(events *event.Log) bool {
	for _, segment := range events.Segments() {
		if header, readable := event.DecodeHeader(segment.State); readable {
			return header.Owner.ID == 0
		}
	}
	return false
}

func (d *Dir) writeIdentityLocked(id identity) error {
	err := d.replaceFile(IdentityFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(id) })
	if err != nil {
		return err
	}
	d.stored = id
	return nil
}
