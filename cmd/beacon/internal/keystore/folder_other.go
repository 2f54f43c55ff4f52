//go:build !linux

package keystore

import (
	"os"

	"github.com/beacon/beacon/internal/osfile"
)

// No beacon serves on these systems, so a key folder gets the portable minimum, as a coin folder does.

func lockFile(*os.File) error { return nil }

func (f *keyFolder) diskFor(int) osfile.Disk { return f.disk() }
