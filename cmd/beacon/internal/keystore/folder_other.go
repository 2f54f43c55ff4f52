//go:build !linux

package keystore

import (
	"io"

	"github.com/beacon/beacon/internal/osfile"
)

// No beacon serves on these systems, so a key folder gets the portable minimum, as a coin folder does.

func lockFolder(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func replaceFiles(dir osfile.Dir, files []osfile.File) error { return osfile.Replace(dir, files...) }
