package backup_test

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/tokens"
)

const tokensFile = "data/TOKENS"

func tokenNamed(name string) tokens.Token {
	return tokens.Token{Name: name, Role: tokens.Read, Hash: tokens.Secret(name).Hash()}
}

func namesOf(list []tokens.Token) (names []string) {
	for _, token := range list {
		names = append(names, token.Name)
	}
	return names
}

func (w *world) addTokens(names ...string) {
	w.Helper()
	for _, name := range names {
		_, err := tokens.OpenFileOn(w.fs, "data").Add(w.Context(), tokenNamed(name))
		w.must(err)
	}
}

func (w *world) removeToken(name string) {
	w.Helper()
	w.must(tokens.OpenFileOn(w.fs, "data").Remove(w.Context(), name))
}

// wantRestoredTokens returns the restored store's file.
func (w *world) wantRestoredTokens(opts backup.Options, want ...string) *tokens.File {
	w.Helper()
	dir := "restored-" + rand.Text()
	opts.FS = w.fs
	_, err := backup.Restore(w.Context(), "backup", dir, opts)
	w.must(err)
	file := tokens.OpenFileOn(w.fs, dir)
	list, err := file.List()
	w.must(err)
	if !slices.Equal(namesOf(list), want) {
		w.Fatalf("the restored store has the tokens %q, want %q", namesOf(list), want)
	}
	return file
}

func (w *world) copiesOfTokens() []string {
	names, err := w.fs.List("backup/copies")
	w.must(err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "TOKENS.") })
}

func TestRestoreRevivesNoTokenUnlessItIsToldTo(t *testing.T) {
	w := newWorld(t)
	w.addTokens("good", "leaked", "old")
	w.removeToken("old")
	w.update()
	w.removeToken("leaked")

	w.wantRestoredTokens(backup.Options{KeepTokens: true}, "good", "leaked")
	restored := w.wantRestoredTokens(backup.Options{})
	_, err := restored.Add(t.Context(), tokenNamed("good"))
	w.must(err)
	if _, err := restored.Add(t.Context(), tokenNamed("old")); !errors.Is(err, tokens.ErrConflict) {
		t.Fatalf("a token that the backup knows as removed was added again: %v", err)
	}

	report, err := backup.Check(t.Context(), "backup", backup.Options{FS: w.fs})
	w.must(err)
	if got := namesOf(report.Tokens); !slices.Equal(got, []string{"good", "leaked"}) {
		t.Fatalf("the report names the tokens %q", got)
	}
}

func TestBackupCopiesTokensOnlyWhenTheyChange(t *testing.T) {
	w := newWorld(t)
	w.update()
	if copies := w.copiesOfTokens(); len(copies) != 0 {
		t.Fatalf("without tokens the backup has %q", copies)
	}
	w.addTokens("one")
	w.update()
	if report := w.update(); report.CopiedBytes != 0 {
		t.Fatalf("%d bytes were copied again", report.CopiedBytes)
	}
	w.addTokens("two")
	w.update()
	if copies := w.copiesOfTokens(); len(copies) != 1 {
		t.Fatalf("the backup has %q", copies)
	}
	w.wantRestoredTokens(backup.Options{KeepTokens: true}, "one", "two")
}

func TestOlderFileOfTokensUndoesNoRemovalInTheBackup(t *testing.T) {
	w := newWorld(t)
	w.addTokens("good", "leaked")
	older := w.read(tokensFile)
	w.removeToken("leaked")
	w.update()
	w.write(tokensFile, older)
	w.update()
	w.wantRestoredTokens(backup.Options{KeepTokens: true}, "good")
}

func TestMemberThatMayBeBehindOnlyRemovesTokensFromTheBackup(t *testing.T) {
	w := newWorld(t)
	w.addTokens("good", "leaked")
	w.update()
	w.addTokens("doubtful")
	w.removeToken("leaked")

	source, release, err := backup.Pin(w.engine)
	w.must(err)
	defer release()
	source.Behind = "it is stopped"
	_, err = backup.Update(t.Context(), "data", source, "backup", backup.Options{FS: w.fs})
	w.must(err)
	w.wantRestoredTokens(backup.Options{KeepTokens: true}, "good")
}

func TestDamagedFileOfTokensStopsNoBackup(t *testing.T) {
	w := newWorld(t)
	w.addTokens("good")
	w.update()
	w.rot(tokensFile, 30)
	w.send(1)
	w.wantWarning(w.update(), "keeps the tokens that it had")
	w.wantRestores("backup", w.sent)
	w.wantRestoredTokens(backup.Options{KeepTokens: true}, "good")
}

func TestDamagedCopyOfTokensAdmitsNobodyAndIsMadeAgain(t *testing.T) {
	w := newWorld(t)
	w.addTokens("good")
	w.update()
	w.rot("backup/copies/"+w.copiesOfTokens()[0], 30)
	if _, err := w.restored(w.fs, "backup"); !errors.Is(err, backup.ErrDamaged) {
		t.Fatalf("the restore gave %v", err)
	}
	w.wantRestoredTokens(backup.Options{KeepTokens: true, DespiteDamage: true})
	w.update()
	w.wantRestoredTokens(backup.Options{KeepTokens: true}, "good")
}
