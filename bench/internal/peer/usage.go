//go:build linux

package peer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Process is the id of a local process. Of the zero Process nothing is known, and all figures are 0.
type Process int

// CPU is the time that all its threads have run, in the kernel too.
func (p Process) CPU() time.Duration {
	const scheduledTime = 2 // As in clock_getcpuclockid, which is finer than the ticks of /proc.
	var t unix.Timespec
	if p == 0 || unix.ClockGettime(int32(^p<<3|scheduledTime), &t) != nil {
		return 0
	}
	return time.Duration(t.Nano())
}

// Memory is what a process holds, in bytes.
type Memory struct {
	Resident, Peak int64 // With the pages of mapped files, which are page cache: now, and at most so far.
	Own            int64 // Without them.
}

// Memory is what it holds now.
func (p Process) Memory() Memory {
	proc, err := procfs.NewProc(int(p))
	if err != nil {
		return Memory{}
	}
	status, _ := proc.NewStatus() // All zeros if it has just ended.
	return Memory{Resident: int64(status.VmRSS), Peak: int64(status.VmHWM), Own: int64(status.RssAnon + status.RssShmem)}
}

func numberAfter(text []byte, label string) int64 {
	_, rest, _ := bytes.Cut(text, []byte(label))
	return int64(decimal(bytes.TrimLeft(rest, " \t")))
}

// AwaitQuiet returns once the process has used under a twentieth of a core for the period.
func (p Process) AwaitQuiet(ctx context.Context, period time.Duration) error {
	for ctx.Err() == nil {
		before := p.CPU()
		select {
		case <-ctx.Done():
		case <-time.After(period):
			if p.CPU()-before < period/20 {
				return nil
			}
		}
	}
	return ctx.Err()
}

// DiskBytes is the space allocated to the files under dir, of which some may be vanishing.
func DiskBytes(dir string) (total int64, err error) {
	err = eachFile(dir, func(_ string, info fs.FileInfo) error {
		total += info.Sys().(*syscall.Stat_t).Blocks * 512
		return nil
	})
	return total, err
}

// Evict drops the files under dir from the page cache.
func Evict(dir string) error {
	return eachFile(dir, func(path string, _ fs.FileInfo) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	})
}

// Cache reads the files under dir into the page cache.
func Cache(dir string) error {
	buffer := make([]byte, 1<<20)
	return eachFile(dir, func(path string, _ fs.FileInfo) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		for err == nil {
			_, err = f.Read(buffer)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

func eachFile(dir string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			err = visit(path, info)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
