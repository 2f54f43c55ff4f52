package osfile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
)

func wantContents(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestReplaceMakesPrivateFilesAndShowsEachNewPathToOnCreate(t *testing.T) {
	root, created := t.TempDir(), []string{}
	d := Dir{filepath.Join(root, "a", "b"), func(path string) error { created = append(created, path); return nil }}
	if err := errors.Join(d.Make(), d.Make(), Replace(d, File{"f", []byte("old")}), Replace(d, File{"f", []byte("new")})); err != nil {
		t.Fatal(err)
	}
	wantContents(t, d.join("f"), "new")
	if want := []string{filepath.Dir(d.Path), d.Path, d.join("f.partial"), d.join("f.partial")}; !slices.Equal(created, want) {
		t.Errorf("created %v, want %v", created, want)
	}
	for _, path := range []string{d.Path, d.join("f")} {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

func TestFailedReplaceKeepsTheOldFileAndLeavesNoPartial(t *testing.T) {
	d, full := Dir{Path: t.TempDir()}, errors.New("the disk is full")
	if err := Replace(d, File{"a", []byte("old")}); err != nil {
		t.Fatal(err)
	}
	d.OnCreate = func(path string) error {
		if path == d.join("b.partial") {
			return full
		}
		return nil
	}
	if err := Replace(d, File{"a", []byte("new")}, File{"b", nil}); !errors.Is(err, full) {
		t.Fatalf("got %v", err)
	}
	wantContents(t, d.join("a"), "old")
	if entries, _ := os.ReadDir(d.Path); len(entries) != 1 {
		t.Errorf("the directory holds %v", entries)
	}
}

func TestLeftoverPartialIsReplacedAndNotWrittenThrough(t *testing.T) {
	d := Dir{Path: t.TempDir()}
	if err := errors.Join(os.WriteFile(d.join("other"), []byte("other"), 0o600), os.Link(d.join("other"), d.join("f.partial")), Replace(d, File{"f", []byte("new")})); err != nil {
		t.Fatal(err)
	}
	wantContents(t, d.join("f"), "new")
	wantContents(t, d.join("other"), "other")
}

func TestRenameOnWindowsOutlastsAVirusScannerButNotALastingFault(t *testing.T) {
	const pathNotFound syscall.Errno = 3
	for _, c := range []struct {
		fault       syscall.Errno
		lasts       time.Duration
		want        error
		least, most time.Duration
	}{
		{windowsAccessDenied, 3 * time.Second, nil, 3 * time.Second, 3*time.Second + longestPause},
		{windowsSharingViolation, time.Millisecond, nil, time.Millisecond, 5 * time.Millisecond},
		{windowsLockViolation, time.Millisecond, nil, time.Millisecond, 5 * time.Millisecond},
		{windowsAccessDenied, time.Hour, windowsAccessDenied, retryFor - longestPause, retryFor},
		{pathNotFound, time.Millisecond, pathNotFound, 0, 0},
	} {
		bubble.Test(t, func(t *testing.T) {
			start := time.Now()
			err := retryWhileInUse(func() error {
				if time.Since(start) < c.lasts {
					return c.fault
				}
				return nil
			})
			if took := time.Since(start); !errors.Is(err, c.want) || took < c.least || took > c.most {
				t.Errorf("error %d for %s ended in %v after %s", c.fault, c.lasts, err, took)
			}
		})
	}
}
