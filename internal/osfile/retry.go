package osfile

import (
	"errors"
	"syscall"
	"time"
)

// Windows refuses a rename with one of these while another program has either file open, as virus
// scanners, search indexers and sync tools do with each new file. They are numbers here so that the
// retry is built and tested on every system.
const (
	windowsAccessDenied     syscall.Errno = 5
	windowsSharingViolation syscall.Errno = 32
	windowsLockViolation    syscall.Errno = 33
)

const (
	retryFor                 = 10 * time.Second
	firstPause, longestPause = time.Millisecond, 250 * time.Millisecond
)

// retryWhileInUse repeats a Windows call for as long as a file may only be in another's use.
func retryWhileInUse(call func() error) error {
	start := time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := call()
		inUse := errors.Is(err, windowsAccessDenied) || errors.Is(err, windowsSharingViolation) || errors.Is(err, windowsLockViolation)
		if !inUse || time.Since(start) >= retryFor {
			return err
		}
		time.Sleep(pause)
	}
}
