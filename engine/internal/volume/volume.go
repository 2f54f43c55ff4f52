// Package volume is the one idea of an empty directory that stores, backups and restores share.
package volume

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// RestoreMarker is a file that lies in a directory from a restore's first step to its last. The
// engine refuses a directory that has it.
const RestoreMarker = "RESTORING"

// Ignored reports whether a name is one that file systems and their tools leave on an empty volume.
func Ignored(name string) bool { return name == "lost+found" || strings.HasPrefix(name, ".") }

// Entries lists what counts in a directory, in order. A missing one has none.
func Entries(files vfs.FS, dir string) ([]string, error) {
	names, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, Ignored), err
}
