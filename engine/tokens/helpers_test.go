package tokens_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/beacon/beacon/engine/tokens"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v", err, want)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("the error is %v, want one with %q", err, words)
	}
}

func tokenNamed(name string) tokens.Token {
	return tokens.Token{Name: name, Role: tokens.Read, Hash: tokens.Secret(name).Hash()}
}

func setOf(t *testing.T, names ...string) (set tokens.Set) {
	t.Helper()
	for _, name := range names {
		next, _, err := set.With(tokenNamed(name))
		must(t, err)
		set = next
	}
	return set
}

func wantNames(t *testing.T, list []tokens.Token, want ...string) {
	t.Helper()
	var names []string
	for _, token := range list {
		names = append(names, token.Name)
	}
	if !slices.Equal(names, want) {
		t.Fatalf("the tokens are %q, want %q", names, want)
	}
}
