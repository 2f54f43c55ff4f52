package tokens

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/internal/durable"
)

// storedFile is the file of tokens in a data directory. It is only ever replaced whole.
type storedFile struct {
	fs   vfs.FS
	path string
}

func fileIn(files vfs.FS, dataDir string) storedFile {
	return storedFile{fs: files, path: files.PathJoin(dataDir, datadir.TokensFile)}
}

// read takes a missing file for an empty one.
func (f storedFile) read() (record, error) {
	stored, err := f.readBytes()
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	}
	if err != nil {
		return record{}, fmt.Errorf("%s cannot be read (%w): mend that, and try again", f.path, err)
	}
	r, err := decodeRecord(stored)
	if err != nil {
		return record{}, fmt.Errorf("%s is damaged (%w): delete it, and add the tokens again", f.path, err)
	}
	return r, nil
}

func (f storedFile) readBytes() ([]byte, error) {
	file, err := f.fs.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (f storedFile) write(r record) error {
	stored, err := r.encode()
	if err != nil {
		return err
	}
	return durable.Replace(f.fs, f.path, func(file vfs.File) error {
		_, err := file.Write(stored)
		return err
	})
}

func (f storedFile) remove() error {
	if err := f.fs.Remove(f.path); err != nil {
		return err
	}
	return durable.SyncDir(f.fs, f.fs.PathDir(f.path))
}
