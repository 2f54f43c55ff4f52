//go:build amd64 || arm64

package log

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// unmappableFS gives out the descriptor of a pipe, which cannot be mapped.
type unmappableFS struct {
	vfs.FS
	pipe *os.File
}

func (fs unmappableFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := fs.FS.Open(name, opts...)
	if err != nil {
		return nil, err
	}
	return unmappableFile{f, fs.pipe}, nil
}

type unmappableFile struct {
	vfs.File
	pipe *os.File
}

func (f unmappableFile) Fd() uintptr { return f.pipe.Fd() }

func TestFileSystemThatRefusesMappingIsReportedAndStillRead(t *testing.T) {
	pipe, other, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	defer other.Close()
	var said strings.Builder
	l, err := Open("/", Options{FS: unmappableFS{vfs.NewMem(), pipe}, Logger: slog.New(slog.NewTextHandler(&said, nil))})
	must(t, err)
	defer l.Close()
	var batch Batch
	batch.Reset(l.Next())
	at := batch.Add([]byte("record"))
	must(t, l.Append(&batch, nil))
	for range 3 * readsBeforeMapping {
		_, _, err = l.Read(at, len("record"), nil)
		must(t, err)
	}
	if strings.Count(said.String(), "\n") != 1 || !strings.Contains(said.String(), "mmap") {
		t.Errorf("the log has %q, want one warning about mmap", &said)
	}
}
