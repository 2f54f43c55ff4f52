// Package backup keeps an up-to-date copy of a store, and makes a store from it again, as it last
// was or as it was at an earlier moment.
//
// A backup is a directory:
//
//	beacon-backup.json   the manifest: each file's copy, length and checksum
//	beacon-backup.lock
//	copies/              the log's segments, the coin pages, the tokens' hashes and the store's identity
//	earlier-N/           a former backup, set aside because it holds what the store no longer does
//
// No byte that the manifest names is ever overwritten. An update adds copies or appends to them,
// replaces the manifest in one rename, and only then removes what is no longer named. So at every
// moment the directory is the last complete backup, or none.
package backup

import (
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
)

// Source is a store at the moment that a backup begins.
type Source struct {
	RAIDA   qmail.RAIDA
	Began   time.Time // It has all that was accepted before this.
	Files   []engine.File
	Horizon engine.Offset // Tells a segment that expired from one that was lost.
	// Behind says why a cluster's member could not catch up, and is otherwise empty. Began is then the
	// time of its last event.
	Behind string `json:",omitempty"`
}

// Pin describes an open store for Update, and keeps its files on disk until release is called.
// An Update that outlasts the pin either fails or is complete. A member first catches up, if it can.
func Pin(e *engine.Engine) (source Source, release func(), err error) {
	currency, err := e.CatchUpWithCluster()
	if err != nil {
		return source, nil, err
	}
	source = Source{RAIDA: e.RAIDA(), Began: currency.AsOf}
	if currency.Behind != nil {
		source.Behind = currency.Behind.Error()
	}
	source.Files, release, err = e.Pin()
	source.Horizon = e.Stats().Horizon // After the list, so that all it leaves out as expired lies before it.
	return source, release, err
}

// Record notes in the store at dir, open or not, the Began of its latest Update's report.
func Record(dir string, began time.Time) error { return datadir.RecordBackup(dir, began) }

// Options configure Update, Check and Restore.
type Options struct {
	// FS holds both the store and the backup. Nil is the real file system.
	FS vfs.FS
	// Recheck, if positive, is about how many bytes of its older copies an Update reads back, those
	// checked longest ago first. Otherwise it reads all.
	Recheck int64
	// Keep is how much longer an Update keeps the segments that the store has expired. The backup
	// remembers it, and nil means what it remembers.
	Keep *time.Duration
	// Until has Restore make the log as it was then, with the newest keys, and Check say what that
	// would undo. If the backup lacks segments for it, they fail with ErrMoment.
	Until *Moment
	// DespiteDamage lets Restore use copies that fail their checksums.
	DespiteDamage bool
	// KeepCursors is the caller's word that the store has removed no Tell since the last Update, and
	// has no damage. Restore then leaves older cursors valid, unless the backup shows that Tells may
	// come back.
	KeepCursors bool
	// KeepTokens is the caller's word that no admin token was removed since the last Update. Without it,
	// the restored store admits none.
	KeepTokens bool
	// OnProgress is called now and then with bytes.
	OnProgress func(done, total int64)
}

// fileSystem makes new files private, and gives those of root to the owner of dir.
func (o Options) fileSystem(dir string) vfs.FS {
	if o.FS != nil {
		return o.FS
	}
	return datadir.PrivateFS(dir)
}

// Report describes a backup, and the work just done on it.
type Report struct {
	RAIDA       qmail.RAIDA `json:"raida"`
	Began       time.Time   `json:"began"` // It holds all that was accepted before this.
	Files       int         `json:"files"`
	Bytes       int64       `json:"bytes"`
	CopiedBytes int64       `json:"copied_bytes"`
	PrunedFiles int         `json:"pruned_files"`
	Warnings    []string    `json:"warnings"`

	KeepSeconds  int64 `json:"keep_seconds"`
	ExpiredBytes int64 `json:"expired_bytes"` // Those of Bytes that only Keep holds.

	Rewind  *Rewind    `json:"-"` // Nil without Options.Until.
	Cursors CursorFate `json:"-"` // Set by Restore and Check.
	// Tokens are the backup's, whether Options.KeepTokens is set or not. Restore and Check set them.
	Tokens []tokens.Token `json:"-"`
}

// job is what all operations on a backup share.
type job struct {
	ctx         context.Context
	opts        Options
	backup      folder
	report      Report
	done, total int64
	buffer      []byte
}

func newJob(ctx context.Context, dir string, opts Options) *job {
	return &job{
		ctx: ctx, opts: opts, backup: folder{opts.fileSystem(dir), dir},
		report: Report{Warnings: []string{}}, buffer: make([]byte, 256<<10),
	}
}

func (j *job) warn(format string, args ...any) {
	j.report.Warnings = append(j.report.Warnings, fmt.Sprintf(format, args...))
}

func (j *job) describe(m *manifest) {
	j.report.RAIDA = m.RAIDA
	j.report.Began = m.Began
	j.report.Files = len(m.Files)
	j.report.KeepSeconds = int64(m.Keep / time.Second)
	for _, c := range m.Files {
		j.report.Bytes += c.Size
		if c.expired() {
			j.report.ExpiredBytes += c.Size
		}
	}
}

func (j *job) advance(bytes int) error {
	j.done += int64(bytes)
	if j.opts.OnProgress != nil {
		j.opts.OnProgress(j.done, max(j.done, j.total))
	}
	return j.ctx.Err()
}
