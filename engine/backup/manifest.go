package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

const (
	manifestFile = "beacon-backup.json"
	lockFile     = "beacon-backup.lock"
	copiesDir    = "copies"

	logDir       = "log"
	coinsDir     = "coins"
	identityFile = "STORE"

	manifestFormat = 1
)

// generation counts a backup's complete updates.
type generation uint64

type manifest struct {
	Format     int         `json:"format"`
	Generation generation  `json:"generation"`
	RAIDA      qmail.RAIDA `json:"raida"`
	Began      time.Time   `json:"began"`
	Files      []entry     `json:"files"`
}

// entry is one file of the store, and the state of its copy.
type entry struct {
	Path     string     `json:"path"` // Within the store.
	Size     int64      `json:"size"` // The copy may be longer, after an interrupted update.
	Checksum checksum   `json:"crc64,string"`
	Copied   generation `json:"copied"`  // The update that created the copy.
	Checked  generation `json:"checked"` // The latest that read it whole.

	// Only a segment has these.
	Epoch string        `json:"epoch,omitempty"` // Empty if its header is lost.
	End   engine.Offset `json:"end,omitempty"`
}

func (e entry) copyName() string {
	return fmt.Sprintf("%s.%d", strings.ReplaceAll(e.Path, "/", "_"), e.Copied)
}

func (e entry) copyPath() string { return path.Join(copiesDir, e.copyName()) }
func (e entry) isSegment() bool  { return path.Ext(e.Path) == ".seg" || e.compressed() }
func (e entry) compressed() bool { return path.Ext(e.Path) == ".segz" }

// base is the offset after which a segment is named.
func (e entry) base() engine.Offset {
	digits, _, _ := strings.Cut(path.Base(e.Path), ".")
	n, _ := strconv.ParseUint(digits, 16, 64)
	return engine.Offset(n)
}

// sealedManifest is a line of the manifest file. The file has the same line twice, since all
// the copies are of no use without it.
type sealedManifest struct {
	Checksum checksum        `json:"crc64,string"`
	Backup   json.RawMessage `json:"backup"`
}

var errNoBackup = errors.New("no complete backup")

func readManifest(backup folder) (*manifest, error) {
	b, err := backup.read(manifestFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", errNoBackup, backup.dir)
	} else if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(b) {
		var sealed sealedManifest
		if json.Unmarshal(line, &sealed) != nil || checksum(0).add(sealed.Backup) != sealed.Checksum {
			continue
		}
		m := new(manifest)
		err := json.Unmarshal(sealed.Backup, m)
		if m.Format > manifestFormat {
			return nil, fmt.Errorf("%s has backup format %d, and this version reads up to %d: upgrade Beacon", backup.dir, m.Format, manifestFormat)
		} else if err == nil && m.valid() {
			return m, nil
		}
	}
	return nil, fmt.Errorf("%s is damaged, so the backup cannot be used: use another directory", backup.path(manifestFile))
}

func (m *manifest) valid() bool {
	for _, e := range m.Files {
		if !fs.ValidPath(e.Path) || e.Size < 0 {
			return false
		}
	}
	return m.Format > 0
}

// write makes the manifest's backup the current one. Its copies must be synced.
func (m *manifest) write(backup folder) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	line, err := json.Marshal(sealedManifest{checksum(0).add(body), body})
	if err != nil {
		return err
	}
	if err := backup.sync(copiesDir); err != nil {
		return err
	}
	if err := backup.write(manifestFile+".tmp", bytes.Repeat(append(line, '\n'), 2)); err != nil {
		return err
	}
	return backup.rename(manifestFile+".tmp", manifestFile)
}
