package tokens_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/beacon/beacon/engine/tokens"
)

func openFile(t *testing.T, dir string) *tokens.File {
	t.Helper()
	file, err := tokens.OpenFile(dir)
	must(t, err)
	return file
}

func wantListed(t *testing.T, store tokens.Store, want ...string) {
	t.Helper()
	list, err := store.List()
	must(t, err)
	wantNames(t, list, want...)
}

func add(t *testing.T, store tokens.Store, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := store.Add(t.Context(), tokenNamed(name))
		must(t, err)
	}
}

func TestTokensAndRemovalsOutliveARestartInAPrivateFile(t *testing.T) {
	dir := t.TempDir()
	first := openFile(t, dir)
	wantListed(t, first)
	add(t, first, "good", "leaked")
	must(t, first.Remove(t.Context(), "leaked"))

	for _, file := range []*tokens.File{first, openFile(t, dir)} {
		wantListed(t, file, "good")
		_, err := file.Lookup(tokenNamed("good").Hash)
		must(t, err)
		_, err = file.Lookup(tokenNamed("leaked").Hash)
		wantErr(t, err, tokens.ErrUnknown)
		_, err = file.Add(t.Context(), tokenNamed("leaked"))
		wantErr(t, err, tokens.ErrConflict)
		wantErr(t, file.Remove(t.Context(), "leaked"), tokens.ErrUnknown)
	}
	info, err := os.Stat(filepath.Join(dir, "TOKENS"))
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Fatalf("the file's mode is %v", info.Mode())
	}
}

func TestDamagedFileAdmitsNobodyUntilItIsDeleted(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "TOKENS")
	add(t, openFile(t, dir), "good")
	must(t, os.Truncate(path, 40))

	file := openFile(t, dir)
	_, err := file.Lookup(tokenNamed("good").Hash)
	refused(t, err, path+" is damaged")
	if errors.Is(err, tokens.ErrUnknown) {
		t.Fatal("it claims to know that there is no such token")
	}
	_, err = file.Add(t.Context(), tokenNamed("other"))
	refused(t, err, "delete it")

	must(t, os.Remove(path))
	add(t, file, "other")
	wantListed(t, file, "other")
}

func TestConcurrentAdditionsAreAllKept(t *testing.T) {
	dir := t.TempDir()
	file := openFile(t, dir)
	var adders sync.WaitGroup
	for i := range 4 {
		adders.Go(func() {
			token := tokenNamed(strconv.Itoa(i))
			_, addErr := file.Add(t.Context(), token)
			_, lookupErr := file.Lookup(token.Hash)
			if err := errors.Join(addErr, lookupErr); err != nil {
				t.Error(err)
			}
		})
	}
	adders.Wait()
	wantListed(t, openFile(t, dir), "0", "1", "2", "3")
}

func TestChangeByASingleBeaconTakesTheOriginAway(t *testing.T) {
	member := tokens.Copy{DataDir: t.TempDir()}
	must(t, member.Write(setOf(t, "a"), tokens.Origin{Journal: "abc", Revision: 7}))
	add(t, openFile(t, member.DataDir), "b")

	set, origin, err := member.Read()
	must(t, err)
	wantNames(t, set.Tokens, "a", "b")
	if origin != (tokens.Origin{}) {
		t.Fatalf("the file still passes for a copy as of %v", origin)
	}
}
