//go:build unix

package main

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// onReaderGone calls gone once nobody reads the pipe or socket that is standard output. A write
// would show that too, but a follower may have nothing to write for days.
func onReaderGone(gone func()) {
	info, err := os.Stdout.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return
	}
	go func() {
		output := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLHUP}}
		_, err := unix.Poll(output, -1)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(output, -1)
		}
		if output[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			gone()
		}
	}()
}
