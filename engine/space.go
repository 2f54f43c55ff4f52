package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log"
)

const (
	ballastBytes    = 1 << 20
	probeBytes      = 1 << 20
	recoveryBytes   = 4 << 20 // Free space that ends the state of a full disk.
	checkEveryBytes = 1 << 20
)

// space decides which writes the disk has room for. Below the floor Tells are refused. Once the
// disk has been full, acks are too, until there is room again. The reaper is never refused: freeing
// space takes an expiry event, so a ballast file holds the room for one.
type space struct {
	dir       *directory
	floor     int64
	readOnly  bool
	logger    *slog.Logger
	checkedAt Offset // Belongs to whoever appends.

	free      atomic.Int64 // MaxInt64 if the file system does not say.
	low, full atomic.Bool
	displaced atomic.Pointer[error] // Why the log is not where the next start will look.
	failure   atomic.Pointer[error] // Of the latest append, unless it succeeded.

	mu          sync.Mutex // Orders the changes of all that, and guards what follows.
	ballast     bool
	lastFailure time.Time
}

func newSpace(dir *directory, opts *Options) *space {
	s := &space{dir: dir, floor: opts.MinFreeDisk, readOnly: opts.ReadOnly, logger: opts.Logger}
	s.free.Store(math.MaxInt64)
	return s
}

func isNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

var (
	errDiskFull = fmt.Errorf("%w: it is full", ErrDisk)
	errDiskLow  = fmt.Errorf("%w: its free space is below the minimum", ErrDisk)
)

func (s *space) refusesAll() error {
	if displaced := s.displaced.Load(); displaced != nil {
		return *displaced
	}
	if s.full.Load() {
		return errDiskFull
	}
	return nil
}

func (s *space) refusesTells() error {
	if s.low.Load() {
		return errDiskLow
	}
	return s.refusesAll()
}

// trouble says why a Tell would fail now. A failed append refuses nothing in advance, since the
// next one may succeed, but it is the best forecast until then. Want of space and a displaced
// log have better ones.
func (s *space) trouble() error {
	if failure := s.failure.Load(); failure != nil && !isNoSpace(*failure) && !errors.Is(*failure, log.ErrDisplaced) {
		return *failure
	}
	return s.refusesTells()
}

func (s *space) hasRoomFor(bytes int64) bool {
	return !s.full.Load() && s.free.Load()-recoveryBytes >= bytes
}

// freeBytes is zero if the file system does not say.
func (s *space) freeBytes() int64 {
	if free := s.free.Load(); free != math.MaxInt64 {
		return free
	}
	return 0
}

func (s *space) lastAppendFailed() bool { return s.failure.Load() != nil }

func (s *space) noteAppend(end Offset) {
	if s.failure.Load() != nil {
		s.failure.Store(nil)
	}
	if end-s.checkedAt >= checkEveryBytes {
		s.checkedAt = end
		s.check()
	}
}

func (s *space) noteFailure(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure.Store(new(fmt.Errorf("%w: %w", ErrDisk, err)))
	if isNoSpace(err) {
		s.full.Store(true)
	}
	if time.Since(s.lastFailure) >= quietLogInterval {
		s.lastFailure = time.Now()
		s.logger.Error("the disk refused a write; nothing that was accepted is lost", "error", err)
	}
}

// noteDisplaced takes nil for a log that is in its place.
func (s *space) noteDisplaced(cause error) {
	if cause == nil {
		if s.displaced.Swap(nil) != nil {
			s.logger.Info("the log is in its place again")
		}
	} else if s.displaced.Swap(new(fmt.Errorf("%w: %w", ErrDisk, cause))) == nil {
		s.logger.Error("refusing writes, which the next start would not find", "cause", cause)
	}
}

func (s *space) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch usage, err := s.dir.fs.GetDiskUsage(s.dir.path(logDir)); {
	case err != nil:
	case usage.TotalBytes == 0: // Some network and FUSE file systems report no size.
		s.free.Store(math.MaxInt64)
	default:
		s.free.Store(int64(min(usage.AvailBytes, math.MaxInt64)))
	}
	if s.readOnly || s.displaced.Load() != nil {
		return
	}
	free, refused := s.free.Load(), s.refusesTells() != nil
	s.low.Store(free < s.floor)
	if free >= recoveryBytes {
		s.full.Store(isNoSpace(s.claimRoom()))
	}
	if refusal := s.refusesTells(); refusal != nil && !refused {
		s.logger.Error("refusing Tells until there is space", "cause", refusal, "free_bytes", free, "min_free_bytes", s.floor)
	} else if refusal == nil && refused {
		s.logger.Info("taking Tells again", "free_bytes", free)
	}
}

// claimRoom places the ballast. After a full disk it also tries whether a new file would fit, since
// free bytes say nothing of inodes and quotas.
func (s *space) claimRoom() error {
	if !s.ballast {
		if err := s.allocate(ballastFile, ballastBytes); err != nil {
			return err
		}
		s.ballast = true
	}
	if !s.full.Load() {
		return nil
	}
	defer func() { _ = s.dir.fs.Remove(s.dir.besideLog(probeFile)) }() // The next start removes it too.
	return s.allocate(probeFile, probeBytes)
}

func (s *space) allocate(name string, bytes int64) error {
	f, err := s.dir.fs.Create(s.dir.besideLog(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err = f.Preallocate(0, bytes); errors.Is(err, errors.ErrUnsupported) {
		_, err = f.Write(make([]byte, bytes))
	}
	return errors.Join(err, f.Close())
}

// releaseBallast reports whether there was any to release.
func (s *space) releaseBallast() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ballast = false
	return s.dir.fs.Remove(s.dir.besideLog(ballastFile)) == nil
}
