//go:build unix

package engine_test

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	. "github.com/beacon/beacon/engine/internal/enginetest"
)

const volumeVariable = "BEACON_TEST_VOLUME"

// Kubernetes' fsGroup leaves a volume root's, and writable by a group of ours.
func TestVolumeThatWeMayWriteButNotChmodWorksWithAWarning(t *testing.T) {
	if volume := os.Getenv(volumeVariable); volume != "" {
		var logged bytes.Buffer
		b := OpenIn(t, volume, engine.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		sent := b.Send(Bob, 1)
		b.Restart()
		b.Want(engine.Query{Mailbox: Bob}, sent...)
		Must(t, b.Close())
		if !strings.Contains(logged.String(), "cannot make the store private") {
			t.Fatalf("no warning in %q", logged.String())
		}
		return
	}
	if os.Geteuid() != 0 {
		t.Skip("it takes root to act as another user")
	}
	const user, group = 22001, 22002
	dir := t.TempDir()
	volume, binary := filepath.Join(dir, "volume"), filepath.Join(dir, "test")
	program, err := os.ReadFile(os.Args[0])
	Must(t, errors.Join(err, os.WriteFile(binary, program, 0o755), os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)))
	for _, mount := range []string{volume, filepath.Join(volume, datadir.LogDir)} {
		Must(t, errors.Join(os.MkdirAll(filepath.Join(mount, "lost+found"), 0o700), os.Chown(mount, 0, group), os.Chmod(mount, 0o770|os.ModeSetgid)))
	}
	run := exec.Command(binary, "-test.run=^"+t.Name()+"$")
	run.Dir, run.Env = dir, append(os.Environ(), volumeVariable+"="+volume)
	run.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{group}}}
	if out, err := run.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestLogAndIndexMayBeLinksAndHoldOtherNames(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	for _, name := range []string{datadir.LogDir, datadir.IndexDir} {
		Must(t, errors.Join(os.Mkdir(filepath.Join(elsewhere, name), 0o755), os.Symlink(filepath.Join(elsewhere, name), filepath.Join(dir, name))))
	}
	b := OpenIn(t, dir, engine.Options{})
	sent := b.Send(Bob, 2)
	Must(t, b.Close())
	strangers := []string{"notes.txt", "log/notes.tmp", "log/.DS_Store", "log/lost+found/#1", "index/.nfs0001", "index/lost+found/#1"}
	for _, name := range strangers {
		Must(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700), os.WriteFile(filepath.Join(dir, name), nil, 0o600)))
	}

	Must(t, engine.Rebuild(t.Context(), dir, b.Opts, true))
	b.Open()

	b.Want(engine.Query{Mailbox: Bob}, sent...)
	for _, name := range []string{datadir.LogDir, datadir.IndexDir} {
		_, err := os.Readlink(filepath.Join(dir, name))
		Must(t, err)
	}
	for _, name := range strangers {
		_, err := os.Stat(filepath.Join(dir, name))
		Must(t, err)
	}
}
