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
)

const (
	ballastBytes    = 1 << 20
	recoveryBytes   = 4 << 20 // Free space that ends the state of a full disk.
	checkEveryBytes = 1 << 20
)

// space decides which writes the disk has room for. Below the floor Tells are refused. Once the
// disk has been full, acks are too, until there is room again. The reaper is never refused: freeing
// space takes an expiry event, so a ballast file holds the room for one.
type space struct {
	store     *store
	floor     int64
	readOnly  bool
	logger    *slog.Logger
	checkedAt Offset // Belongs to the writer.

	free      atomic.Int64 // MaxInt64 if the file system does not say.
	low, full atomic.Bool
	failure   atomic.Pointer[error] // Of the latest append, unless it succeeded.

	mu          sync.Mutex // Orders the changes of all that, and guards what follows.
	ballast     bool
	lastFailure time.Time
}

func (s *space) init(store *store, opts Options) {
	s.store, s.floor, s.readOnly, s.logger = store, opts.MinFreeDisk, opts.ReadOnly, opts.Logger
	s.free.Store(math.MaxInt64)
}

func isNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

var (
	errDiskFull = fmt.Errorf("%w: it is full", ErrDisk)
	errDiskLow  = fmt.Errorf("%w: its free space is below the minimum", ErrDisk)
)

func (s *space) refusesAll() error {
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
// next one may succeed, but it is the best forecast until then. Want of space has a better one.
func (s *space) trouble() error {
	if failure := s.failure.Load(); failure != nil && !isNoSpace(*failure) {
		return *failure
	}
	return s.refusesTells()
}

func (s *space) hasRoomFor(bytes int64) bool {
	return !s.full.Load() && s.free.Load()-recoveryBytes >= bytes
}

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

func (s *space) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if usage, err := s.store.fs.GetDiskUsage(s.store.path(logDir)); err == nil {
		s.free.Store(int64(min(usage.AvailBytes, math.MaxInt64)))
	}
	if s.readOnly {
		return
	}
	free, refused := s.free.Load(), s.refusesTells() != nil
	s.low.Store(free < s.floor)
	if free >= recoveryBytes {
		var err error
		if !s.ballast {
			err = s.placeBallast()
			s.ballast = err == nil || errors.Is(err, errors.ErrUnsupported)
		}
		s.full.Store(isNoSpace(err))
	}
	if refusal := s.refusesTells(); refusal != nil && !refused {
		s.logger.Error("refusing Tells until there is space", "cause", refusal, "free_bytes", free, "min_free_bytes", s.floor)
	} else if refusal == nil && refused {
		s.logger.Info("taking Tells again", "free_bytes", free)
	}
}

func (s *space) placeBallast() error {
	f, err := s.store.fs.Create(s.store.path(ballastFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Preallocate(0, ballastBytes), f.Close())
}

// releaseBallast reports whether there was any to release.
func (s *space) releaseBallast() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ballast = false
	return s.store.fs.Remove(s.store.path(ballastFile)) == nil
}
