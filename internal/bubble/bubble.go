// Package bubble runs a test on a fake clock.
package bubble

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// Test is synctest.Test, on one thread if the race detector is on. Go 1.26 fires a bubble's timers
// with a single race context, and crashes when two threads use it at once. The detector looks for
// missing order, so it finds races on one thread too.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if race {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	synctest.Test(t, test)
}
