package backup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

const (
	manifestFile = "beacon-backup.json"
	lockFile     = "beacon-backup.lock"
	copiesDir    = "copies"

	manifestFormat = 2
	// A backup that keeps nothing expired is written in the first format, which every version reads.
	plainManifestFormat = 1
)

// generation counts a backup's complete updates.
type generation uint64

type manifest struct {
	Format     int           `json:"format"`
	Generation generation    `json:"generation"`
	RAIDA      qmail.RAIDA   `json:"raida"`
	Store      storeID       `json:"store,omitempty"`
	Began      time.Time     `json:"began"`
	KeysRead   time.Time     `json:"keys_read,omitzero"` // It has no change of keys that was made after this.
	Keys       keysVersion   `json:"keys,omitzero"`      // Nor any of a later version.
	Keep       time.Duration `json:"keep_ns,omitempty"`
	Surplus    bool          `json:"surplus,omitempty"` // It is known to hold records that the store has lost.
	Files      []entry       `json:"files"`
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

	// Only a segment that the store has expired has these: when the last update began that found it
	// in the store, and when the first that did not.
	LastSeen time.Time `json:"last_seen,omitzero"`
	Expired  time.Time `json:"expired,omitzero"`
}

func (e entry) expired() bool { return !e.Expired.IsZero() }

func (e entry) copyName() string {
	return fmt.Sprintf("%s.%d", strings.ReplaceAll(e.Path, "/", "_"), e.Copied)
}

// copyNameForm tells a copy from whatever else somebody has put beside it.
var copyNameForm = regexp.MustCompile(fmt.Sprintf(`^(%s|%s|(%s|%s)_.+)\.\d+$`, datadir.IdentityFile, datadir.TokensFile, datadir.LogDir, datadir.CoinsDir))

func (e entry) copyPath() string { return path.Join(copiesDir, e.copyName()) }

// segment is what the log makes of the file's name and size.
func (e entry) segment() (log.Segment, bool) { return log.DescribeFile(path.Base(e.Path), e.Size) }

func (e entry) isSegment() bool {
	_, ok := e.segment()
	return ok
}

func (e entry) compressed() bool {
	s, _ := e.segment()
	return s.Compressed
}

func (e entry) base() engine.Offset {
	s, _ := e.segment()
	return s.Base
}

// successor is the manifest of the next update, without its files.
func (m *manifest) successor(source Source, keep *time.Duration) *manifest {
	next := &manifest{Format: plainManifestFormat, Generation: m.Generation + 1, RAIDA: source.RAIDA, Began: source.Began.UTC()}
	if source.Behind != "" && next.Began.Before(m.Began) {
		next.Began = m.Began // The update takes nothing away.
	}
	next.Keep = *cmp.Or(keep, &m.Keep)
	if next.Keep > 0 {
		next.Format = manifestFormat
	}
	return next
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
	}
	if err != nil {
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
		}
		if err == nil && m.valid() {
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
	return backup.replace(manifestFile, bytes.Repeat(append(line, '\n'), 2))
}
