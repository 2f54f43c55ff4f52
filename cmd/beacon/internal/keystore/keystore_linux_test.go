package keystore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type site struct {
	*testing.T
	data, keys string
}

func newSite(t *testing.T) site { return site{t, filepath.Join(t.TempDir(), "data"), t.TempDir()} }

func (s site) open() *Store {
	store, err := Open(s.data, nil)
	must(s.T, err)
	return store
}

func (s site) selection(text string) *Selection {
	selected := new(Selection)
	must(s.T, selected.Add(text))
	return selected
}

// wantKeys fails unless each issued coin has its key in a file that matches pattern.
func (s site) wantKeys(pattern string) (issued int) {
	s.Helper()
	files, err := filepath.Glob(filepath.Join(s.keys, pattern))
	must(s.T, err)
	held := map[qmail.AN]qmail.Mailbox{}
	for _, file := range files {
		key, err := coins.ReadKey(file)
		must(s.T, err)
		held[key.ANs[defaultRAIDA]] = key.Mailbox
	}
	must(s.T, os.MkdirAll(engine.CoinsDir(s.data), 0o700))
	must(s.T, coins.Each(engine.CoinsDir(s.data), func(m qmail.Mailbox, an qmail.AN) error {
		issued++
		if held[an] != m {
			return fmt.Errorf("no %s is the key of %s", pattern, m)
		}
		return nil
	}))
	return issued
}

func (s site) wantIssued(want int, pattern string) {
	s.Helper()
	if got := s.wantKeys(pattern); got != want {
		s.Fatalf("%d coins are issued, want %d", got, want)
	}
}

func TestInterruptedChangeLosesNoKeyAndIsFinishedByRepeating(t *testing.T) {
	errCrash := errors.New("crash")
	for _, committed := range []bool{false, true} {
		s := newSite(t)
		for _, verb := range []func(*Store, context.Context, *Selection, string) ([]Result, error){(*Store).Add, (*Store).Rekey, (*Store).Rekey} {
			store := s.open()
			commit := store.Commit
			store.Commit = func(ctx context.Context, changes []coins.Change) error {
				if committed {
					must(t, commit(ctx, changes))
				}
				s.wantKeys("*")
				return errCrash
			}
			if _, err := verb(store, t.Context(), s.selection("0:1..3"), s.keys); !errors.Is(err, errCrash) {
				t.Fatalf("got %v", err)
			}
			s.wantKeys("*")
			_, err := verb(s.open(), t.Context(), s.selection("0:1..3"), s.keys)
			must(t, err)
			s.wantIssued(3, "*.key")
		}
		if files, _ := os.ReadDir(s.keys); len(files) != 9 {
			t.Fatalf("three mailboxes with three keys each left %v", files)
		}
	}
}

func TestConcurrentCommandsLoseNoKey(t *testing.T) {
	s := newSite(t)
	_, err := s.open().Add(t.Context(), s.selection("0:100"), s.keys)
	must(t, err)
	var commands sync.WaitGroup
	for range 4 {
		store, selected := s.open(), s.selection("0:1..10")
		commands.Go(func() {
			if _, err := store.Add(t.Context(), selected, s.keys); err != nil {
				t.Log(err) // It may have looked between another's key and its coin.
			}
		})
	}
	commands.Wait()
	s.wantIssued(11, "*.key")
}

func TestListIsReadAsPeopleSaveIt(t *testing.T) {
	for _, list := range []string{
		"254@bit\n255@bit\n1.0@bit\n",
		"\ufeff254@BIT\r\n\r\n 255@bit\u00a0\r\n0:256\r\n\x1a",
		"254@bit\r255@bit # the boss\r1.0@bit",
		"\xff\xfe0\x00:\x002\x005\x004\x00-\x002\x005\x006\x00\r\x00\n\x00",
		`"254@bit","255@bit";1.0@bit,,254@bit`,
		"254@bit..1.0@bit", "254..1.0@bit", "254@bit-0:256", "0:254–256", "0:254...0:256",
	} {
		var s Selection
		if err := s.AddList(strings.NewReader(list)); err != nil || fmt.Sprint(s.mailboxes) != "[254@bit 255@bit 1.0@bit]" {
			t.Errorf("%q is %v, %v", list, s.mailboxes, err)
		}
	}
}

func TestManyKeysAreSavedTogetherOverWhatACrashLeft(t *testing.T) {
	s := newSite(t)
	must(t, os.WriteFile(filepath.Join(s.keys, "00060000000007.key.partial"), []byte("0a"), 0o644))
	_, err := s.open().Add(t.Context(), s.selection("0:1..300"), s.keys)
	must(t, err)
	s.wantIssued(300, "*")
}

func TestNoKeyIsWrittenWhileAnotherProgramLocksTheFolder(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t)
		other, err := os.Open(s.keys)
		must(t, err)
		defer other.Close()
		must(t, syscall.Flock(int(other.Fd()), syscall.LOCK_EX))

		err = (&keyFolder{dir: s.keys}).lock()
		if err == nil || !strings.Contains(err.Error(), "another command is still writing keys") {
			t.Errorf("locking gave %v", err)
		}
	})
}

func BenchmarkSavingKeys(b *testing.B) {
	files := make([]osfile.File, batchSize)
	for i := range files {
		key := newKey(qmail.Mailbox{Serial: qmail.Serial(i)})
		files[i] = keyFile(key.FileName(), key)
	}
	for name, save := range map[string]func(osfile.Dir) error{
		"one sync":    func(dir osfile.Dir) error { return replaceFiles(dir, files) },
		"a sync each": func(dir osfile.Dir) error { return osfile.Replace(dir, files...) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := save(osfile.Dir{Path: b.TempDir()}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
