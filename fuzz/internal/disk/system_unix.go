//go:build unix

package disk

import "syscall"

func system(inode uint64) any { return &syscall.Stat_t{Ino: inode} }
