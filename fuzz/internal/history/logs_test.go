package history

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/beacon/beacon/log"
)

func TestLogsAgreeDespiteLeftoversAndNotDespiteAnotherByte(t *testing.T) {
	dir := t.TempDir()
	l, err := log.Open(dir, log.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		var b log.Batch
		b.Reset(l.Next())
		b.Add([]byte("a record"))
		err = errors.Join(err, l.Append(&b, nil))
		l.Seal()
	}
	sound, torn, segments := Log{}, Log{}, l.Segments()
	for _, s := range segments {
		contents, readErr := os.ReadFile(filepath.Join(dir, s.Name))
		err = errors.Join(err, readErr)
		sound[s.Name], torn[s.Name] = contents, append(bytes.Clone(contents[:s.Size]), "the remains of a write"...)
	}
	if err := errors.Join(err, l.Close(), LogsAgree(sound, torn)); err != nil {
		t.Fatal(err)
	}
	other, first := maps.Clone(sound), segments[0].Name
	other[first] = bytes.Replace(sound[first], []byte("a record"), []byte("A record"), 1)
	if LogsAgree(sound, other) == nil {
		t.Error("logs with different records agree")
	}
}
