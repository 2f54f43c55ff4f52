//go:build !unix

package datadir

import (
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var errUnsupported = errors.New("a store can be opened only on Linux and other Unix systems")

// Lock fails on this system.
func Lock(string, bool) (io.Closer, error) { return nil, errUnsupported }

// PrivateFS is the real file system.
func PrivateFS(string) vfs.FS { return vfs.Default }

func checkWritable(string) error         { return errUnsupported }
func makePrivate(string, []string) error { return errUnsupported }
func onOtherDevice(string, string) bool  { return false }
