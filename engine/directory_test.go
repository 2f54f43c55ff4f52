//go:build unix

package engine_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// describe lists every entry under dir with all that a change would alter.
func describe(t *testing.T, dir string) string {
	var b strings.Builder
	Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&b, path, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return b.String()
}

func TestRefusedStoreIsLeftAsItWas(t *testing.T) {
	b := OpenIn(t, t.TempDir(), engine.Options{ManualUpkeep: true})
	refused := func(opts engine.Options, words string) {
		t.Helper()
		before := describe(t, b.Dir)
		if _, err := engine.Open(t.Context(), b.Dir, opts); err == nil || !strings.Contains(err.Error(), words) {
			t.Fatalf("Open: %v, want an error about %q", err, words)
		}
		Equal(t, "the directory", describe(t, b.Dir), before)
	}
	Must(t, b.Close())
	holder, err := engine.Open(t.Context(), b.Dir, engine.Options{ReadOnly: true})
	Must(t, err)
	refused(engine.Options{}, "in use by another process")
	Must(t, holder.Close())

	refused(engine.Options{RAIDA: new(qmail.RAIDA(14))}, "RAIDA 11, not 14")
	refused(engine.Options{SegmentSize: 1}, "segment size")
	logPath := filepath.Join(b.Dir, datadir.LogDir)
	Must(t, errors.Join(os.Rename(logPath, logPath+".away"), os.Chmod(b.Dir, 0o755)))
	refused(engine.Options{}, "is missing: mount it")
	refused(engine.Options{ReadOnly: true}, "is missing: mount it")
	Must(t, os.Rename(logPath+".away", logPath))
	identity := filepath.Join(b.Dir, datadir.IdentityFile)
	Must(t, os.WriteFile(identity, fmt.Appendf(nil, `{"format":%d}`, datadir.Format+1), 0o600))
	refused(engine.Options{}, "upgrade Beacon")
	Must(t, os.WriteFile(identity, []byte("junk"), 0o600))
	refused(engine.Options{}, "garbled")
	Must(t, os.Remove(identity))
	refused(engine.Options{}, "no beacon store")
	refused(engine.Options{RAIDA: new(qmail.RAIDA(14))}, "RAIDA 11, not 14")
	b.Open()
}

func TestNewStoreLeavesADirectoryWithAnotherUseAlone(t *testing.T) {
	dir, opts := t.TempDir(), engine.Options{RAIDA: new(qmail.RAIDA(11))}
	for _, name := range []string{".snapshot", "lost+found", datadir.CoinsDir, datadir.LogDir, "letters"} {
		Must(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	before := describe(t, dir)
	if _, err := engine.Open(t.Context(), dir, opts); err == nil || !strings.Contains(err.Error(), "it has letters") {
		t.Fatalf("Open: %v", err)
	}
	Equal(t, "the directory", describe(t, dir), before)

	Must(t, os.Remove(filepath.Join(dir, "letters")))
	Must(t, OpenIn(t, dir, opts).Close())
	// Its segments show a store for what it is, even without its identity.
	Must(t, errors.Join(os.Mkdir(filepath.Join(dir, "letters"), 0o755), os.Remove(filepath.Join(dir, datadir.IdentityFile))))
	Must(t, OpenIn(t, dir, opts).Close())
}

func TestReadOnlyEngineChangesNothingEvenWithoutAnIndex(t *testing.T) {
	b := OpenIn(t, t.TempDir(), engine.Options{})
	sent := b.Send(Bob, 2)
	Must(t, b.Close())
	b.Opts.ReadOnly = true
	for range 2 {
		before := describe(t, b.Dir)
		b.Open()
		b.Want(engine.Query{Mailbox: Bob}, sent...)
		if _, err := b.Publish(TellTo(Bob, NewRecord(Alice)).Publication); !errors.Is(err, commit.ErrReadOnly) {
			t.Fatalf("Publish: %v", err)
		}
		v, err := b.Verify(t.Context(), nil)
		Must(t, errors.Join(err, b.Close()))
		if !v.Sound() {
			t.Fatalf("the verification found %+v", v)
		}
		Equal(t, "the directory", describe(t, b.Dir), before)
		Must(t, os.RemoveAll(filepath.Join(b.Dir, datadir.IndexDir)))
	}
}

func TestStoreIsPrivateEvenAfterACopy(t *testing.T) {
	b := OpenIn(t, t.TempDir(), engine.Options{})
	b.Send(Bob, 1)
	Must(t, b.Close())
	copied := filepath.Join(t.TempDir(), "copy")
	Must(t, os.CopyFS(copied, os.DirFS(b.Dir)))
	Must(t, OpenIn(t, copied, engine.Options{}).Close())
	Must(t, filepath.Walk(copied, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
