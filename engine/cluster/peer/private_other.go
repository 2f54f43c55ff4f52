//go:build !unix

package peer

import (
	"io/fs"
	"log/slog"
	"os"
)

// keepPrivate does nothing where a file's mode does not say who can read it.
func keepPrivate(*os.File, *slog.Logger) error { return nil }

func keepGroup(string, fs.FileInfo) error { return nil }

func giveToOwner(string) error { return nil }
