//go:build unix

package log

import (
	"io/fs"
	"syscall"
)

// fileID tells a file from any other that exists at the same time.
type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return fileID{device: uint64(stat.Dev), inode: stat.Ino} //nolint:unconvert // Its type varies with the system.
	}
	return fileID{}
}
