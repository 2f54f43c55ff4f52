package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// The walk-through is "make run", whose recipe is taken from run.mk, and then the README's first
// tell and listen. Only the port is changed.
func TestREADMEWalkThroughDeliversATell(t *testing.T) {
	const readme, recipe = "../../README.md", "run.mk"
	arguments := func(path, verb string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		match := regexp.MustCompile(`bin/beacon ` + verb + " ([^#'`\r\n]*)").FindSubmatch(text)
		if match == nil {
			t.Fatalf("%s does not run beacon %s", path, verb)
		}
		return strings.ReplaceAll(strings.TrimSpace(string(match[1])), "127.0.0.1:50011", "$B")
	}
	for _, verb := range []string{"tell", "listen"} {
		if shown, printed := arguments(readme, verb), arguments(recipe, verb); shown != printed || !strings.Contains(shown, "--server $B") {
			t.Fatalf("the README has %s %s, and make run prints %s", verb, shown, printed)
		}
	}
	round := strings.Join([]string{
		"exec beacon mailbox add " + arguments(recipe, "mailbox add"),
		"serve B " + arguments(recipe, "serve"),
		"exec beacon tell " + arguments(readme, "tell"),
		`capture GUID '^([0-9a-f]{32}) '`,
		"exec beacon listen " + arguments(readme, "listen"),
		`stdout '\A'$GUID'  from 1@bit .*\n\z'`,
		"halt B\n",
	}, "\n")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "twice.txtar"), []byte(round+round), 0o600); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, scriptParams(dir))
}
