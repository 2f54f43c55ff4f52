//go:build linux

package server

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/qmail/wire"
)

// In each case the file system still reports plenty of free space.
func TestReadinessFollowsWhatTellsGet(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EDQUOT, syscall.ENOSPC, syscall.EROFS} {
		t.Run(errno.Error(), func(t *testing.T) {
			var failing atomic.Bool
			fs := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if failing.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose {
					return errno
				}
				return nil
			}))
			b := run(t, onDisk(fs))
			b.send(bob, 1)

			failing.Store(true)
			for range 3 {
				b.expect(wire.StatusDiskRefused, tell(newRecord(alice), bob))
				_ = b.engine.Upkeep()
				b.wantReadiness(http.StatusServiceUnavailable, "refusing Tells")
				b.wantReadinessForReads(http.StatusOK)
				equal(t, "beacon_refusing_tells", b.metric("beacon_refusing_tells"), 1)
			}

			failing.Store(false)
			eventually(t, "it is ready again without a client's help", func() bool {
				_ = b.engine.Upkeep()
				return b.readiness() == nil
			})
			equal(t, "beacon_refusing_tells", b.metric("beacon_refusing_tells"), 0)
			b.send(bob, 1)
		})
	}
}
