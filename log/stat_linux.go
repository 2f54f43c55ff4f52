package log

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// statNative is os.Stat, but asks for no timestamps. Once Linux has shown those of a file, it has to
// record a new one for the next write, which makes that write's sync slower. BenchmarkAppend pays for it.
func statNative(path string) (fileStat, error) {
	for {
		var stat unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_SIZE, &stat)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return fileStat{}, &fs.PathError{Op: "statx", Path: path, Err: err}
		}
		id := fileID{device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), inode: stat.Ino}
		return fileStat{id: id, size: int64(stat.Size)}, nil
	}
}
