package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

// Defaults and bounds of Options.
const (
	DefaultRetention           = 30 * 24 * time.Hour
	DefaultReapInterval        = time.Minute
	DefaultCompressAfter       = 24 * time.Hour
	DefaultMaxTellsPerMailbox  = 100_000
	DefaultMaxParkedPerMailbox = 32
	DefaultSegmentSize         = 64 << 20
	DefaultIndexCache          = 64 << 20
	MinSegmentSize             = 64 << 10
	MaxSegmentSize             = 1 << 30

	defaultIndexRunSize = 1 << 17
	defaultMaxOpenFiles = 512
	minOpenFiles        = 48
	otherFiles          = 16 // Directories, the manifest, and files being written.
)

// Options configure Open. A zero field means its default.
type Options struct {
	// RAIDA is the id that a new store gets and an existing one must have. If it is nil, any
	// existing store opens, and a missing one is ErrNoStore.
	RAIDA *qmail.RAIDA
	// ReadOnly changes nothing in the directory. Several readers can share a store, but not with a writer.
	ReadOnly bool

	// Retention is the running time for which a Tell is kept after its latest publication. It lengthens
	// the store's, which at first is DefaultRetention, and shortens it only if the store has never been
	// given one and holds no Tell. Engine.SetRetention shortens any. Zero leaves it as it is.
	Retention     time.Duration
	ReapInterval  time.Duration
	CompressAfter time.Duration // Running time after which a sealed segment is compressed; never if negative.

	MaxTellsPerMailbox  int
	MaxParkedPerMailbox int
	SegmentSize         int64
	MinFreeDisk         int64 // Bytes below which publications are refused with ErrDisk.
	IndexCache          int64 // Bytes of the index kept in memory. The default grows with it, up to fourfold.
	IndexRunSize        int   // Index changes kept in memory before they are written, and replayed after a crash.
	MaxOpenFiles        int   // For the log and the index together; at least 48.

	// Journal makes the store a member of a cluster. Package cluster sets it.
	Journal *replicated.Config

	Logger   *slog.Logger            // Nil logs nothing.
	OnCommit func(Commit)            // Called when a batch has become visible, before its watchers wake.
	OnReplay func(done, total int64) // Called now and then with bytes of the log, in replays and verification.

	// FS, Clock and ManualUpkeep let a simulation stand in for the world.
	FS           vfs.FS
	Clock        Clock
	ManualUpkeep bool // Leave expiry, compression and recovery to calls of Upkeep.

	appendsNothing bool // So a member's store may be opened without its cluster.
}

// Commit describes one durable batch.
type Commit struct {
	Writes int           // Zero for Tells that another node of a cluster decided.
	Sync   time.Duration // Of the append with its sync.
}

func (o *Options) complete() error {
	o.ReapInterval = cmp.Or(o.ReapInterval, DefaultReapInterval)
	o.CompressAfter = cmp.Or(o.CompressAfter, DefaultCompressAfter)
	o.MaxTellsPerMailbox = cmp.Or(o.MaxTellsPerMailbox, DefaultMaxTellsPerMailbox)
	o.MaxParkedPerMailbox = cmp.Or(o.MaxParkedPerMailbox, DefaultMaxParkedPerMailbox)
	o.SegmentSize = cmp.Or(o.SegmentSize, DefaultSegmentSize)
	o.IndexRunSize = cmp.Or(o.IndexRunSize, defaultIndexRunSize)
	o.MaxOpenFiles = max(cmp.Or(o.MaxOpenFiles, defaultMaxOpenFiles), minOpenFiles)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Clock == nil {
		o.Clock = newSystemClock()
	}
	switch {
	case o.RAIDA != nil && *o.RAIDA >= qmail.RAIDACount:
		return fmt.Errorf("RAIDA id %d is not from 0 to %d", *o.RAIDA, qmail.RAIDACount-1)
	case o.Retention < 0 || o.ReapInterval < 0:
		return errors.New("the retention and the reap interval must be positive")
	case o.SegmentSize < MinSegmentSize || o.SegmentSize > MaxSegmentSize:
		return fmt.Errorf("a segment size of %d bytes is not from 64 KiB to 1 GiB", o.SegmentSize)
	case o.MaxTellsPerMailbox < 0 || o.MaxParkedPerMailbox < 0 || o.MinFreeDisk < 0 || o.IndexCache < 0 || o.IndexRunSize < 0:
		return errors.New("limits and sizes must not be negative")
	}
	return nil
}

func (o *Options) segmentFiles() int { return (o.MaxOpenFiles - otherFiles) / 2 }
func (o *Options) indexFiles() int   { return o.MaxOpenFiles - otherFiles - o.segmentFiles() }
