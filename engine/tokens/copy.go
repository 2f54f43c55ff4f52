package tokens

import (
	"errors"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/datadir"
)

// Origin names the state of a cluster's keys as of which a member has copied the tokens. It is zero in
// the file of a single beacon, whose first change takes it away.
type Origin struct {
	Journal  string `json:"journal"`
	Revision uint64 `json:"revision"`
	Refills  uint64 `json:"refills"`
}

// Copy is the file of tokens as a cluster's member uses it. It is the one that File opens, so a store
// keeps its tokens when it founds a cluster or leaves one.
type Copy struct {
	FS      vfs.FS // Nil is the real file system.
	DataDir string
}

func (c Copy) file() storedFile {
	if c.FS == nil {
		return fileIn(datadir.PrivateFS(c.DataDir), c.DataDir)
	}
	return fileIn(c.FS, c.DataDir)
}

// Read finds no tokens and no origin if the file is missing.
func (c Copy) Read() (Set, Origin, error) {
	stored, err := c.file().read()
	return stored.Set, stored.Origin, err
}

// Write replaces the file. If it cannot, it removes the old one, which may have a token that was removed since.
func (c Copy) Write(set Set, origin Origin) error {
	file := c.file()
	err := file.write(record{Set: set, Origin: origin})
	if err == nil {
		return nil
	}
	if removeErr := file.remove(); !errors.Is(removeErr, fs.ErrNotExist) {
		return errors.Join(err, removeErr)
	}
	return err
}
