//go:build unix

package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail"
)

// describe lists every entry under dir with all that a change would alter.
func describe(t *testing.T, dir string) string {
	var b strings.Builder
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&b, path, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return b.String()
}

func TestRefusedStoreIsLeftAsItWas(t *testing.T) {
	b := openIn(t, t.TempDir(), Options{ManualUpkeep: true})
	refused := func(opts Options, words string) {
		t.Helper()
		before := describe(t, b.dir)
		if _, err := Open(t.Context(), b.dir, opts); err == nil || !strings.Contains(err.Error(), words) {
			t.Fatalf("Open: %v, want an error about %q", err, words)
		}
		equal(t, "the directory", describe(t, b.dir), before)
	}
	must(t, b.Close())
	holder, err := Open(t.Context(), b.dir, Options{ReadOnly: true})
	must(t, err)
	refused(Options{}, "in use by another process")
	must(t, holder.Close())

	refused(Options{RAIDA: new(qmail.RAIDA(14))}, "RAIDA 11, not 14")
	refused(Options{SegmentSize: 1}, "segment size")
	logPath := filepath.Join(b.dir, logDir)
	must(t, errors.Join(os.Rename(logPath, logPath+".away"), os.Chmod(b.dir, 0o755)))
	refused(Options{}, "is missing: mount it")
	refused(Options{ReadOnly: true}, "is missing: mount it")
	must(t, os.Rename(logPath+".away", logPath))
	identity := filepath.Join(b.dir, identityFile)
	must(t, os.WriteFile(identity, fmt.Appendf(nil, `{"format":%d}`, storeFormat+1), 0o600))
	refused(Options{}, "upgrade Beacon")
	must(t, os.WriteFile(identity, []byte("junk"), 0o600))
	refused(Options{}, "garbled")
	must(t, os.Remove(identity))
	refused(Options{}, "no beacon store")
	refused(Options{RAIDA: new(qmail.RAIDA(14))}, "RAIDA 11, not 14")
	b.open()
}

func TestNewStoreLeavesADirectoryWithAnotherUseAlone(t *testing.T) {
	dir, opts := t.TempDir(), Options{RAIDA: new(qmail.RAIDA(11))}
	for _, name := range []string{".snapshot", "lost+found", coinsDir, logDir, "letters"} {
		must(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	before := describe(t, dir)
	if _, err := Open(t.Context(), dir, opts); err == nil || !strings.Contains(err.Error(), "it has letters") {
		t.Fatalf("Open: %v", err)
	}
	equal(t, "the directory", describe(t, dir), before)

	must(t, os.Remove(filepath.Join(dir, "letters")))
	must(t, openIn(t, dir, opts).Close())
	// Its segments show a store for what it is, even without its identity.
	must(t, errors.Join(os.Mkdir(filepath.Join(dir, "letters"), 0o755), os.Remove(filepath.Join(dir, identityFile))))
	must(t, openIn(t, dir, opts).Close())
}

func TestReadOnlyEngineChangesNothingEvenWithoutAnIndex(t *testing.T) {
	b := openIn(t, t.TempDir(), Options{})
	sent := b.send(bob, 2)
	must(t, b.Close())
	b.opts.ReadOnly = true
	for range 2 {
		before := describe(t, b.dir)
		b.open()
		b.want(Query{Mailbox: bob}, sent...)
		if _, err := b.Publish(tellTo(bob, newRecord(alice)).Publication); !errors.Is(err, errReadOnly) {
			t.Fatalf("Publish: %v", err)
		}
		v, err := b.Verify(t.Context(), nil)
		must(t, errors.Join(err, b.Close()))
		equal(t, "sound", v.Sound(), true)
		equal(t, "the directory", describe(t, b.dir), before)
		must(t, os.RemoveAll(filepath.Join(b.dir, indexDir)))
	}
}

func TestStoreIsPrivateEvenAfterACopy(t *testing.T) {
	b := openIn(t, t.TempDir(), Options{})
	b.send(bob, 1)
	must(t, b.Close())
	copied := filepath.Join(t.TempDir(), "copy")
	must(t, os.CopyFS(copied, os.DirFS(b.dir)))
	must(t, openIn(t, copied, Options{}).Close())
	must(t, filepath.Walk(copied, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
