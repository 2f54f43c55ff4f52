package datadir

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/log"
)

const (
	ballastBytes    = 1 << 20
	probeBytes      = 1 << 20
	recoveryBytes   = 4 << 20 // Free space that ends the state of a full disk.
	checkEveryBytes = 1 << 20

	unknownFreeBytes = math.MaxInt64
)

// ErrDisk is wrapped by every refusal that is the disk's.
var ErrDisk = errors.New("the disk refuses writes")

var (
	errDiskFull = fmt.Errorf("%w: it is full", ErrDisk)
	errDiskLow  = fmt.Errorf("%w: its free space is below the minimum", ErrDisk)
)

// IsNoSpace reports whether an error is for want of bytes, inodes or quota.
func IsNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Space decides which writes the disk has room for.
//
//   - Below Config.MinFreeDisk, Tells are refused.
//   - Once an append has found the disk full, acks and the operator's changes are too, until a probe
//     shows that there is room again.
//   - While the log is not where the next start will look for it, the same are refused.
//   - The reaper is never refused. Freeing space takes an expiry event, so a ballast file holds the room for one.
//   - A member of a cluster also keeps a reserve (reserve.go), and refuses Tells once it is down to that.
//
// A commit reads the atomic fields without a lock.
type Space struct {
	dir        *Dir
	checkedAt  event.Offset // The log's end at the latest check by an append. The commit lock guards it.
	complaints rate.Sometimes

	free, total atomic.Int64
	available   atomic.Int64 // To a member: the free space and what its reserve holds.
	onReserve   atomic.Bool
	low, full   atomic.Bool
	displaced   atomic.Pointer[error] // Why the log is not where the next start will look.
	failure     atomic.Pointer[error] // Of the latest append, unless it succeeded.

	mu                sync.Mutex // Keeps a check and a failure from interleaving, and guards this group.
	hasBallast        bool
	held              int64 // By the reserve's file.
	dropFormerReserve sync.Once
}

func newSpace(dir *Dir) *Space {
	s := &Space{dir: dir, complaints: rate.Sometimes{Interval: time.Minute}}
	s.free.Store(unknownFreeBytes)
	s.total.Store(unknownFreeBytes)
	s.available.Store(unknownFreeBytes)
	return s
}

// RefusesAll says why no write is worth deciding now, or is nil.
func (s *Space) RefusesAll() error {
	if displaced := s.displaced.Load(); displaced != nil {
		return *displaced
	}
	if s.full.Load() {
		return errDiskFull
	}
	return nil
}

// RefusesTells says why no Tell is worth deciding now, or is nil.
func (s *Space) RefusesTells() error {
	if s.low.Load() {
		return errDiskLow
	}
	if s.onReserve.Load() {
		return errOnReserve
	}
	return s.RefusesAll()
}

// Trouble says why a Tell would fail now. A failed append refuses nothing in advance, since the next
// one may succeed, but it is the best forecast until then. Want of space and a displaced log have
// better ones.
func (s *Space) Trouble() error {
	failure := s.failure.Load()
	if failure == nil || IsNoSpace(*failure) || errors.Is(*failure, log.ErrDisplaced) {
		return s.RefusesTells()
	}
	return *failure
}

// HasRoomFor reports whether so many bytes can be written, with some to spare.
func (s *Space) HasRoomFor(bytes int64) bool {
	return !s.full.Load() && s.free.Load()-recoveryBytes >= bytes
}

// FreeBytes is zero if the file system does not say.
func (s *Space) FreeBytes() int64 {
	if free := s.free.Load(); free != unknownFreeBytes {
		return free
	}
	return 0
}

// LastAppendFailed reports whether no append has succeeded since one failed.
func (s *Space) LastAppendFailed() bool { return s.failure.Load() != nil }

// NoteAppend is told where the log ends after each append that succeeded.
func (s *Space) NoteAppend(end event.Offset) {
	if s.failure.Load() != nil {
		s.failure.Store(nil)
	}
	if int64(end-s.checkedAt) >= s.checkInterval() {
		s.checkedAt = end
		s.Check()
	}
}

// NoteFailure is told of each append that failed. It returns the error for the writers, which wraps ErrDisk.
func (s *Space) NoteFailure(cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := fmt.Errorf("%w: %w", ErrDisk, cause)
	s.failure.Store(&err)
	if IsNoSpace(cause) {
		s.full.Store(true)
	}
	s.complaints.Do(func() {
		s.dir.config.Logger.Error("the disk refused a write; nothing that was accepted is lost", "error", cause)
	})
	return err
}

// CheckLocation looks whether the log is still where the next start will look for it.
func (s *Space) CheckLocation(events *event.Log) (displaced bool, err error) {
	logger := s.dir.config.Logger
	err = events.CheckPaths()
	if errors.Is(err, log.ErrDisplaced) {
		before := s.displaced.Swap(new(fmt.Errorf("%w: %w", ErrDisk, err)))
		if before == nil {
			logger.Error("refusing writes, which the next start would not find", "cause", err)
		}
		return true, nil
	}
	if err != nil {
		return false, err
	}
	before := s.displaced.Swap(nil)
	if before != nil {
		logger.Info("the log is in its place again")
	}
	return false, nil
}

// Check measures the free space, and begins or ends the refusals that depend on it.
func (s *Space) Check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.measure()
	config := &s.dir.config
	if config.ReadOnly || s.displaced.Load() != nil {
		return
	}
	refusedBefore := s.RefusesTells() != nil
	s.keepReserveLocked()
	free := s.free.Load()
	s.low.Store(free < config.MinFreeDisk)
	if free >= recoveryBytes {
		s.full.Store(IsNoSpace(s.claimRoomLocked()))
	}

	refusal := s.RefusesTells()
	if refusal != nil && !refusedBefore {
		config.Logger.Error("refusing Tells until there is space", "cause", refusal, "free_bytes", free, "min_free_bytes", config.MinFreeDisk)
	}
	if refusal == nil && refusedBefore {
		config.Logger.Info("taking Tells again", "free_bytes", free)
	}
}

// measure keeps the last figure if it fails.
func (s *Space) measure() {
	usage, err := s.dir.fs.GetDiskUsage(s.dir.Path(LogDir))
	if err != nil {
		return
	}
	if usage.TotalBytes == 0 { // Some network and FUSE file systems report no size.
		s.free.Store(unknownFreeBytes)
		return
	}
	s.free.Store(int64(min(usage.AvailBytes, math.MaxInt64)))
	s.total.Store(int64(min(usage.TotalBytes, math.MaxInt64)))
}

// claimRoomLocked creates the ballast. After a full disk it also tries whether a new file would fit,
// since free bytes say nothing of inodes and quotas.
func (s *Space) claimRoomLocked() error {
	if !s.hasBallast {
		if err := s.allocate(ballastFile, ballastBytes); err != nil {
			return err
		}
		s.hasBallast = true
	}
	if !s.full.Load() {
		return nil
	}
	defer func() { _ = s.dir.fs.Remove(s.dir.besideLog(probeFile)) }() // The next start removes it too.
	return s.allocate(probeFile, probeBytes)
}

func (s *Space) allocate(name string, bytes int64) error {
	f, err := s.dir.fs.Create(s.dir.besideLog(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	err = f.Preallocate(0, bytes)
	if errors.Is(err, errors.ErrUnsupported) {
		_, err = f.Write(make([]byte, bytes))
	}
	return errors.Join(err, f.Close())
}

// RetryOnBallast runs a write that frees space. If the disk is too full for it, it gives up the
// ballast and runs the write once more.
func (s *Space) RetryOnBallast(write func() error) error {
	err := write()
	if !IsNoSpace(err) {
		return err
	}
	if released := s.releaseBallast(); !released {
		return err
	}
	return write()
}

func (s *Space) releaseBallast() (released bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasBallast = false
	return s.dir.fs.Remove(s.dir.besideLog(ballastFile)) == nil
}
