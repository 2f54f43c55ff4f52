//go:build !linux

package log

import "github.com/cockroachdb/pebble/v2/vfs"

// Only Linux, where beacons run, has the watermark's kind of lock.

func setWatermark(vfs.File, int64) {}

func advanceWatermark(vfs.File, int64) {}

func findWatermark(vfs.File) (position int64, found bool) { return 0, false }
