//go:build unix

package log

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// onDisk is a fixture in the real directory data/log, under a working directory of its own.
func onDisk(t *testing.T) *fixture {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("data/log", 0o700))
	f := &fixture{t: t, dir: "data/log"}
	f.reopen()
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f *fixture) newestPath() string { return f.path(f.newest().name()) }

func (f *fixture) wantDisplaced(named string) {
	f.t.Helper()
	for range 2 { // Into the open segment, if there is one, and into a new one.
		var b Batch
		b.Reset(f.Next())
		b.Add([]byte("refused"))
		for _, err := range []error{f.CheckPaths(), f.Append(&b, nil)} {
			if !errors.Is(err, ErrDisplaced) || !strings.Contains(err.Error(), named) {
				f.t.Fatalf("got %v, want ErrDisplaced with %q", err, named)
			}
		}
	}
}

func (f *fixture) wantRecovery() {
	f.t.Helper()
	must(f.t, f.CheckPaths())
	f.batch(1)
	must(f.t, f.Close())
	f.reopen()
	f.wantDamage(0)
}

func TestNothingIsAcceptedWhileTheLogIsMovedAway(t *testing.T) {
	for _, sealed := range []bool{false, true} {
		for _, moved := range []string{"data", "data/log", "data/log/" + segmentName(0, false)} {
			f := onDisk(t)
			f.batch(2)
			if sealed {
				f.Seal()
			}
			must(t, os.Rename(moved, "away"))
			f.wantDisplaced(moved + " was deleted or moved")
			must(t, os.Rename("away", moved))
			f.wantRecovery()
		}
	}
}

func TestMovedWorkingDirectoryIsNoticed(t *testing.T) {
	f := onDisk(t)
	f.batch(1)
	here, err := os.Getwd()
	must(t, errors.Join(err, os.Rename(here, here+"-away")))
	f.wantDisplaced(here + " was deleted or moved")
	must(t, os.Rename(here+"-away", here))
	f.wantRecovery()
}

func TestDirectoryPutInTheLogsPlaceIsLeftAlone(t *testing.T) {
	f := onDisk(t)
	for range 3 {
		f.batch(1)
		f.Seal()
	}
	must(t, errors.Join(os.Rename("data", "away"), os.CopyFS("data", os.DirFS("away"))))
	f.wantDisplaced("data/log, or a directory above it, was replaced")
	_, trimErr := f.Trim(f.End())
	_, compressErr := f.Compress(t.Context(), 0)
	_, _, readErr := f.Read(f.offsets[0], 500, nil)
	for _, err := range []error{trimErr, compressErr, readErr, f.Drop(nil)} {
		if !errors.Is(err, ErrDisplaced) {
			t.Fatalf("got %v, want ErrDisplaced", err)
		}
	}
	if names, _ := filepath.Glob("data/log/*"); len(names) != 3 {
		t.Fatalf("the copy now holds %v", names)
	}
	must(t, errors.Join(os.RemoveAll("data"), os.Rename("away", "data")))
	f.wantRecovery()
}

func TestOnlyACompleteCopyStandsInForTheNewestSegment(t *testing.T) {
	f := onDisk(t)
	f.batch(2)
	path := f.newestPath()
	stale, _ := os.ReadFile(path)
	f.batch(1)
	complete, _ := os.ReadFile(path)
	put := func(contents []byte) {
		must(t, errors.Join(os.WriteFile("copy", contents, 0o600), os.Link(path, t.TempDir()+"/kept"), os.Rename("copy", path)))
	}
	put(stale)
	f.wantDisplaced(path + " was replaced")
	put(complete)
	f.wantRecovery()
}

func TestSegmentCutShortInPlaceIsNoticed(t *testing.T) {
	f := onDisk(t)
	f.batch(40) // So large that no zeros are written ahead, and the next batch grows the file.
	must(t, os.Truncate(f.newestPath(), 0))
	f.wantDisplaced("cut short")
}

func TestNamesThatAreNotOursStopNothingAndStay(t *testing.T) {
	f := onDisk(t)
	f.batch(1)
	must(t, f.Close())
	segment := segmentName(0, false)
	foreign := []string{"notes.tmp", ".nfs0001", "._" + segment, segment + ".bak", segment + "~", segment + ".tmp.tmp", "0.seg", "DROPPED.old"}
	for _, name := range append(foreign, segment+".tmp", segment+"z.tmp", "DROPPED.tmp") {
		must(t, os.WriteFile(f.path(name), []byte("x"), 0o600))
	}
	must(t, errors.Join(os.Mkdir(f.path("lost+found"), 0), os.Mkdir(f.path("empty.tmp"), 0o700)))
	f.reopen()
	f.wantDamage(0)
	_, err := f.Trim(f.End())
	must(t, err)
	names, _ := f.opts.FS.List(f.dir)
	want := append(foreign, segment, "lost+found", "empty.tmp")
	if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("the directory holds %q, want %q", names, want)
	}
}
