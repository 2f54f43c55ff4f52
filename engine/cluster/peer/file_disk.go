package peer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/internal/durable"
)

const maxFileSize = 64 << 10

// ReadFile reads a cluster file. If others can read it, it is made private, or else refused.
func ReadFile(path string, logger *slog.Logger) (*File, error) {
	opened, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no cluster file at %s: copy it from where beacon cluster init wrote it", path)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("this user may not read the cluster file %s: it should belong to the user who runs the beacon", path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster file: %w", err)
	}
	defer opened.Close()
	text, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster file: %w", err)
	}
	f, err := parseFile(text)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as a cluster file: %w", path, err)
	}
	if err := keepPrivate(opened, logger); err != nil {
		return nil, err
	}
	return f, nil
}

// parseFile takes the encodings in which editors save text. Its errors never quote the text.
func parseFile(text []byte) (*File, error) {
	const advice = "copy it again from another machine"
	if len(text) > maxFileSize {
		return nil, errors.New("it is far larger than one")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, fmt.Errorf("it is not text; %s", advice)
	}
	var f File
	decoder := json.NewDecoder(bytes.NewReader(text))
	err = decoder.Decode(&f)
	if f.Format > fileFormat {
		return nil, fmt.Errorf("it has format %d, and this version reads up to %d; upgrade Beacon", f.Format, fileFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("%s; %s", describeJSONError(text, err), advice)
	}
	if f.Format != fileFormat {
		return nil, errors.New("it is not one that beacon cluster init wrote")
	}
	if decoder.More() {
		return nil, fmt.Errorf("it goes on after its end; %s", advice)
	}
	if err := f.complete(); err != nil {
		return nil, fmt.Errorf("%w; %s", err, advice)
	}
	return &f, nil
}

func describeJSONError(text []byte, err error) string {
	if errors.Is(err, io.EOF) {
		return "it is empty"
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "it is cut short"
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := text[:max(syntax.Offset-1, 0)]
		return fmt.Sprintf("it is not JSON at line %d", 1+bytes.Count(before, []byte("\n")))
	}
	if value, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && value.Field != "" {
		return fmt.Sprintf("its %q is damaged", value.Field)
	}
	return "it is damaged"
}

func (f *File) write(to io.Writer) error {
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	return encoder.Encode(f)
}

// CheckNewPath refuses a path at which a new cluster file cannot be made, or must not be.
func CheckNewPath(path string) error {
	_, err := os.Lstat(path)
	if err == nil {
		return fmt.Errorf("%s is there already, and is never overwritten: to join its cluster run beacon serve, or else name another file", path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write the cluster file: %w", err)
	}
	return nil
}

// Create writes the file to a path that must be free. It is private, and what root writes goes to the
// owner of the store in dataDir. The file appears whole, and only once prepare has succeeded, which
// in turn is called only when the file has been written.
func (f *File) Create(path, dataDir string, prepare func() error) error {
	files := datadir.PrivateFS(dataDir)
	dir := filepath.Dir(path)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := files.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("cannot write the cluster file: %w", err)
		}
	}
	draft := filepath.Join(dir, "."+filepath.Base(path)+"."+f.Journal)
	if err := durable.Replace(files, draft, func(to vfs.File) error { return f.write(to) }); err != nil {
		return fmt.Errorf("cannot write the cluster file: %w", err)
	}
	defer os.Remove(draft)
	if err := prepare(); err != nil {
		return err
	}
	// Unlike a rename, a link replaces nothing.
	if os.Link(draft, path) == nil {
		return durable.SyncDir(files, dir)
	}
	if err := CheckNewPath(path); err != nil {
		return err
	}
	return durable.Rename(files, draft, path) // This file system has no links.
}

// Rewrite replaces the file at path, or the one that it links to. The owner stays.
func (f *File) Rewrite(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	before, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !before.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so it cannot be changed", path)
	}
	return durable.Replace(datadir.PrivateFS(path), path, func(to vfs.File) error {
		if err := os.Chmod(path+durable.TemporarySuffix, before.Mode().Perm()); err != nil {
			return err
		}
		if err := keepGroup(path+durable.TemporarySuffix, before); err != nil {
			return err
		}
		return f.write(to)
	})
}
