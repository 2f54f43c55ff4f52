package index

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// splitKey makes the mailbox the prefix of a key, so that Pebble's filters tell which tables hold
// nothing of a mailbox. Filters of whole GUID keys would be many times larger, and crowd the cache.
func splitKey(key []byte) int { return min(len(key), mailboxKeySize) }

var comparer = func() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name, c.Split = "beacon.index", splitKey
	c.ImmediateSuccessor = nil // Only range keys need it.
	return &c
}()

func (x *Index) pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		FS:                 x.guard,
		ReadOnly:           x.opts.ReadOnly,
		CacheSize:          x.opts.CacheSize,
		MaxOpenFiles:       x.opts.MaxOpenFiles,
		Comparer:           comparer,
		FormatMajorVersion: pebble.FormatVirtualSSTables,
		DisableWAL:         true,
		DisableTableStats:  true,      // Their collector retries a failed read without a pause.
		MemTableSize:       256 << 10, // It stays empty.
		Logger:             quietLogger{},
		EventListener: &pebble.EventListener{
			BackgroundError: x.fail,
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				x.fail(fmt.Errorf("%w: %s: %w", ErrCorrupt, info.Path, info.Details))
			},
			// Idle iterators would keep the old tables on disk.
			CompactionEnd: func(pebble.CompactionInfo) { x.wakeWorker() },
		},
	}
	o.Experimental.ReadSamplingMultiplier = -1
	o.Experimental.CompactionScheduler = newScheduler(x.guard)
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Six runs are merged at a time, into few levels of large tables. Each run that waits costs a
	// reader a filter, and each level a seek and often a change of table.
	o.L0CompactionThreshold, o.LBaseMaxBytes = 12, 192<<20
	for i := range o.Levels {
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
		o.Levels[i].IndexBlockSize = 1 << 20 // One level of index.
		o.TargetFileSizes[i] = 32 << 20
		o.Levels[i].BlockRestartInterval = 8
	}
	o.EnsureDefaults()
	return o
}

// openPebble also survives files that are garbled in a way that Pebble takes for its own bug.
func openPebble(dir string, o *pebble.Options) (db *pebble.DB, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrCorrupt, cause)
		}
	}()
	return pebble.Open(dir, o)
}

// quietLogger drops Pebble's chatter: what matters arrives through the event listener.
type quietLogger struct{}

func (quietLogger) Infof(string, ...any)  {}
func (quietLogger) Errorf(string, ...any) {}

// Fatalf is left for broken invariants, since guardFS hides the I/O errors that Pebble dies of.
func (quietLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf("pebble: "+format, args...)) }
