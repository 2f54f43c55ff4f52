//go:build !unix

// Package private keeps a data directory to its owner and to one writer.
package private

import (
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var errUnsupported = errors.New("a store can be opened only on Linux and other Unix systems")

// Lock fails on this system.
func Lock(string, bool) (io.Closer, error) { return nil, errUnsupported }

// CheckWritable fails on this system.
func CheckWritable(string) error { return errUnsupported }

// OnOtherDevice cannot tell on this system.
func OnOtherDevice(string, string) bool { return false }

// Tighten fails on this system.
func Tighten(string, ...string) error { return errUnsupported }

// FS is the real file system.
func FS(string) vfs.FS { return vfs.Default }
