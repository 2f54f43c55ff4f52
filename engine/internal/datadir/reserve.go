package datadir

// A member's reserve
//
// A single beacon whose disk is full refuses the write, and nothing is amiss. A member must store
// whatever its cluster has decided, or it never comes to the expiry that would free its disk. A NATS
// server beside it even shuts JetStream down at the first write that fails. So a member keeps a
// reserve, far larger than the ballast. What is available to it is the free space and that reserve:
//
//	less than the reserve's size    Tells are refused
//	less than a quarter of that     acks are refused too, which leaves the rest for expiry
//
// A file holds the reserve against other programs. It never takes more than about half of what is
// available, so it shrinks before the last byte is taken. A program that then fills the disk again
// gets only what was given up.

import (
	"fmt"
	"math"
)

const (
	// maxReserveBytes covers JetStream, whose write-ahead log and whose blocks each grow by 8 MiB before any is freed.
	maxReserveBytes = 32 << 20
	// reserveShare keeps the reserve to an eighth of a small disk.
	reserveShare = 8
	// minReserveFileBytes is the least that is worth holding back.
	minReserveFileBytes = 256 << 10
	// checksPerReserve is how often the free space is measured while the log grows by the reserve's size.
	checksPerReserve = 32
)

var errOnReserve = fmt.Errorf("%w: it is nearly full", ErrDisk)

func (s *Space) reserveBytes() int64 { return min(maxReserveBytes, s.total.Load()/reserveShare) }

// checkInterval is in bytes of the log.
func (s *Space) checkInterval() int64 {
	if s.dir.config.Replicated {
		return s.reserveBytes() / checksPerReserve
	}
	return checkEveryBytes
}

// keepReserveLocked fits the file to the space that was just measured.
func (s *Space) keepReserveLocked() {
	// The size of an earlier run's file does not show how much it holds.
	s.dropFormerReserve.Do(func() { s.giveUpReserveLocked() })
	if !s.dir.config.Replicated {
		return
	}
	size := s.reserveBytes()
	free := s.free.Load()
	available := min(free, math.MaxInt64-s.held) + s.held
	wanted := min(size, available/2)

	isTooLarge := free < s.held/2
	isTooSmall := s.held < wanted/2 || (s.held < size && wanted == size)
	var err error
	if isTooLarge || isTooSmall {
		err = s.holdLocked(wanted)
	}
	s.available.Store(available)
	// Free bytes say nothing of inodes and quotas. A disk that fails otherwise shows at the next append.
	s.onReserve.Store(available < size || IsNoSpace(err))
}

// holdLocked makes the file anew.
func (s *Space) holdLocked(bytes int64) error {
	s.giveUpReserveLocked()
	if bytes < minReserveFileBytes {
		return nil
	}
	if err := s.allocate(reserveFile, bytes); err != nil {
		s.giveUpReserveLocked()
		return err
	}
	s.held = bytes
	s.measure()
	return nil
}

func (s *Space) giveUpReserveLocked() (released bool) {
	s.held = 0
	released = s.dir.fs.Remove(s.dir.besideLog(reserveFile)) == nil
	if released {
		s.measure()
	}
	return released
}

// MakeRoomToStart gives the file up if the disk is nearly full, until the next Check. It is for what
// must write before the store is open.
func (s *Space) MakeRoomToStart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.measure()
	if s.free.Load() < s.reserveBytes() {
		s.giveUpReserveLocked()
	}
}

// RetryOnReserve runs a write that a member cannot refuse. While the disk is too full for it, it
// gives up the reserve's file and then the ballast, and runs the write again.
func (s *Space) RetryOnReserve(write func() error) error {
	return s.RetryOnBallast(func() error {
		err := write()
		if !IsNoSpace(err) {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock() // No Check may take the room back before the write.
		s.onReserve.Store(true)
		released := s.giveUpReserveLocked()
		if !released {
			return err
		}
		return write()
	})
}

// TotalBytes is the size of the disk, or math.MaxInt64 if the file system does not say.
func (s *Space) TotalBytes() int64 { return s.total.Load() }

// Room is how many bytes a member can write before it needs its reserve, or what is set aside besides.
func (s *Space) Room(setAside int64) int64 {
	if s.onReserve.Load() || s.full.Load() {
		return 0
	}
	return bytesAbove(s.available.Load(), s.Needed(setAside))
}

// Needed is the free space, with that of the reserve, below which a member has no Room.
func (s *Space) Needed(setAside int64) int64 { return s.reserveBytes() + setAside }

// AboveMinimum is how many bytes can be written before the free space is below Config.MinFreeDisk.
func (s *Space) AboveMinimum() int64 { return bytesAbove(s.free.Load(), s.dir.config.MinFreeDisk) }

// bytesAbove is math.MaxInt64 if the file system does not say.
func bytesAbove(bytes, floor int64) int64 {
	if bytes == unknownFreeBytes {
		return bytes
	}
	return max(0, bytes-floor)
}

// IsExhausted reports whether a member has no more space left than expiry needs.
func (s *Space) IsExhausted() bool { return s.available.Load() < s.reserveBytes()/4 || s.full.Load() }
