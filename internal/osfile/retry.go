package osfile

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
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
	retryFor     = 10 * time.Second
	firstPause   = time.Millisecond
	longestPause = 250 * time.Millisecond
)

// retryWhileInUse repeats a Windows call for as long as a file may only be in another's use.
func retryWhileInUse(call func() error) error {
	try := func() (struct{}, error) {
		err := call()
		if !isInUse(err) {
			return struct{}{}, backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: longestPause}
	_, err := backoff.Retry(context.Background(), try, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(retryFor))
	return err
}

func isInUse(err error) bool {
	return errors.Is(err, windowsAccessDenied) || errors.Is(err, windowsSharingViolation) || errors.Is(err, windowsLockViolation)
}
