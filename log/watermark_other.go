//go:build !linux

package log

import "github.com/cockroachdb/pebble/v2/vfs"

// Only Linux, where beacons run, has the fence's kind of lock.

func setFence(vfs.File, int64) {}

func advanceFence(vfs.File, int64) {}

func findFence(vfs.File) (position int64, fenced bool) { return 0, false }
