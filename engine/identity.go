package engine

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/qmail"
)

const storeFormat = 2

// storeID is random, and ties a store's segments to its identityFile.
type storeID uint64

// identity is the contents of identityFile.
type identity struct {
	Format int          `json:"format"`
	RAIDA  *qmail.RAIDA `json:"raida"`
	// ID is set once the store has a log, and so also says that an empty one is not its own.
	ID       storeID `json:"id,omitempty,string"`
	OlderLog bool    `json:"older_log,omitempty"`

	Cluster Membership `json:"cluster,omitzero"`
}

// ReadRAIDA returns the RAIDA id of the store in dir, even while it is open, or ErrNoStore.
func ReadRAIDA(dir string) (qmail.RAIDA, error) {
	d := &directory{fs: vfs.Default, dir: dir}
	stored, err := d.readIdentity()
	if err := cmp.Or(d.checkRestored(), err); err != nil {
		return 0, err
	}
	return *stored.RAIDA, nil
}

func (d *directory) identified() bool { return d.stored.Format != 0 }

func (d *directory) identify(opts *Options) (err error) {
	d.stored, err = d.readIdentity()
	switch {
	case errors.Is(err, ErrNoStore) && opts.RAIDA != nil && !opts.ReadOnly:
		d.raida = *opts.RAIDA
	case err != nil:
		return err
	case opts.RAIDA != nil && *opts.RAIDA != *d.stored.RAIDA:
		return wrongRAIDA(d.dir, *d.stored.RAIDA, *opts.RAIDA)
	default:
		d.raida = *d.stored.RAIDA
	}
	return nil
}

func wrongRAIDA(dir string, has, wanted qmail.RAIDA) error {
	return fmt.Errorf("%s is the store of RAIDA %d, not %d: use that id or another directory", dir, has, wanted)
}

func (d *directory) readIdentity() (identity, error) {
	b, err := d.readFile(identityFile)
	if errors.Is(err, fs.ErrNotExist) {
		return identity{}, fmt.Errorf("%w in %s", ErrNoStore, d.dir)
	} else if errors.Is(err, syscall.ENOTDIR) {
		return identity{}, fmt.Errorf("%s is not a directory", d.dir)
	} else if err != nil {
		return identity{}, err
	}
	var id identity
	err = json.Unmarshal(b, &id)
	switch {
	case id.Format > storeFormat:
		return identity{}, fmt.Errorf("%s has store format %d, and this version reads up to %d: upgrade Beacon", d.dir, id.Format, storeFormat)
	case err != nil || id.Format < 1 || id.RAIDA == nil || *id.RAIDA >= qmail.RAIDACount:
		return identity{}, fmt.Errorf("%s is garbled: delete it, and the next start with the store's RAIDA id writes it again", d.path(identityFile))
	}
	return id, nil
}

// recognize refuses a log that is not this store's, by its newest header. A store without an id
// takes the log's.
func (d *directory) recognize(header []byte, hasLog bool) error {
	hadLog := d.stored.Format == 1 || d.stored.ID != 0
	_, by, readable := decodeHeader(header)
	ours := by.id == d.stored.ID || by.id == 0 && d.stored.OlderLog
	switch {
	case hadLog && !hasLog:
		return d.lostLog("is empty, but this store had a log")
	case readable && by.raida != d.raida:
		return wrongRAIDA(d.path(logDir), by.raida, d.raida)
	case readable && hadLog && !ours:
		return d.lostLog("is another store's")
	}
	d.id, d.olderLog = cmp.Or(d.stored.ID, by.id), d.stored.OlderLog || hasLog && by.id == 0 && d.stored.ID == 0
	for d.id == 0 {
		d.id = storeID(random64())
	}
	return nil
}

// beginsUnnamed reports whether the log has segments of format 1, which name no store. A restore
// can make one of them the newest again.
func (l *eventLog) beginsUnnamed() bool {
	for _, s := range l.Segments() {
		if _, by, readable := decodeHeader(s.State); readable {
			return by.id == 0
		}
	}
	return false
}

// lostLog names a way to start afresh that cannot stay switched on by mistake, as a flag could.
func (d *directory) lostLog(what string) error {
	return fmt.Errorf("%s %s: mount its disk, or restore a backup. To give up the old Tells and start afresh with what is there, delete %s",
		d.path(logDir), what, d.path(identityFile))
}

// saveIdentity creates the store, raises its format, or notes that it has a log, if any of that is due.
func (d *directory) saveIdentity(hasLog bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := identity{Format: storeFormat, RAIDA: &d.raida, Cluster: d.stored.Cluster}
	if hasLog {
		now.ID, now.OlderLog = d.id, d.olderLog
	}
	if d.stored.Format == now.Format && d.stored.ID == now.ID {
		return nil
	}
	if err := d.replaceFile(identityFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(now) }); err != nil {
		return err
	}
	switch {
	case !d.identified() && !hasLog:
		d.logger.Info("created a new store", "data", d.dir, "raida", d.raida)
	case d.identified() && d.stored.Format < now.Format:
		d.logger.Info("raised the store's format; older versions cannot open it any more", "from", d.stored.Format, "to", now.Format)
	}
	d.stored = now
	return nil
}

func random64() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return binary.BigEndian.Uint64(b[:])
}
