package durable

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(s string, result error) func(vfs.File) error {
	return func(f vfs.File) error {
		_, err := f.Write([]byte(s))
		return errors.Join(err, result)
	}
}

func wantOnly(t *testing.T, fs vfs.FS, dir, name, content string) {
	t.Helper()
	if names, _ := fs.List(dir); !slices.Equal(names, []string{name}) {
		t.Fatalf("%s holds %q, want only %s", dir, names, name)
	}
	f, err := fs.Open(fs.PathJoin(dir, name))
	must(t, err)
	defer f.Close()
	if got, _ := io.ReadAll(f); string(got) != content {
		t.Fatalf("%s holds %q, want %q", name, got, content)
	}
}

func TestReplacementSurvivesPowerLoss(t *testing.T) {
	fs := vfs.NewCrashableMem()
	for _, content := range []string{"old", "new"} {
		must(t, Replace(fs, "file", text(content, nil)))
		wantOnly(t, fs.CrashClone(vfs.CrashCloneCfg{}), "", "file", content)
	}
}

func TestFailedReplacementLeavesOnlyTheOldFile(t *testing.T) {
	fs := vfs.NewMem()
	must(t, Replace(fs, "file", text("old", nil)))
	if err := Replace(fs, "file", text("ne", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
		t.Fatalf("Replace: %v", err)
	}
	wantOnly(t, fs, "", "file", "old")
}

func TestRenameBetweenDirectoriesSurvivesPowerLoss(t *testing.T) {
	fs := vfs.NewCrashableMem()
	must(t, errors.Join(fs.MkdirAll("a", 0o700), fs.MkdirAll("b", 0o700), SyncDir(fs, "")))
	must(t, errors.Join(Replace(fs, "a/moves", text("1", nil)), Replace(fs, "a/stays", text("2", nil))))
	must(t, Rename(fs, "a/moves", "b/moved"))
	after := fs.CrashClone(vfs.CrashCloneCfg{})
	wantOnly(t, after, "a", "stays", "2")
	wantOnly(t, after, "b", "moved", "1")
}
