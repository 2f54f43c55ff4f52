package tokens_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/beacon/beacon/engine/tokens"
)

func TestSetIsInOrderOfNamesAndNeverChanges(t *testing.T) {
	set := setOf(t, "c", "a", "d")
	larger, _, err := set.With(tokenNamed("b"))
	must(t, err)
	smaller, err := set.Without("a")
	must(t, err)

	wantNames(t, set.Tokens, "a", "c", "d")
	wantNames(t, larger.Tokens, "a", "b", "c", "d")
	wantNames(t, smaller.Tokens, "c", "d")
	_, err = smaller.Lookup(tokenNamed("a").Hash)
	wantErr(t, err, tokens.ErrUnknown)
	_, err = smaller.Without("a")
	wantErr(t, err, tokens.ErrUnknown)
}

func TestAddingTheSameTokenAgainChangesNothing(t *testing.T) {
	set := setOf(t, "a")
	again, added, err := set.With(tokenNamed("a"))
	must(t, err)
	if added || !again.Equal(set) || set.Tokens[0].Added.IsZero() {
		t.Fatalf("added is %v, and %v became %v", added, set, again)
	}
}

func TestTokenThatConflictsIsRefused(t *testing.T) {
	set, err := setOf(t, "a", "leaked").Without("leaked")
	must(t, err)
	for words, token := range map[string]tokens.Token{
		"another token is named a": {Name: "a", Role: tokens.Read, Hash: tokenNamed("b").Hash},
		"has the role read":        {Name: "a", Role: tokens.Operator, Hash: tokenNamed("a").Hash},
		"known already, as a":      {Name: "b", Role: tokens.Read, Hash: tokenNamed("a").Hash},
		"was removed earlier":      {Name: "b", Role: tokens.Read, Hash: tokenNamed("leaked").Hash},
	} {
		_, _, err := set.With(token)
		wantErr(t, err, tokens.ErrConflict)
		refused(t, err, words)
	}
	_, _, err = set.With(tokens.Token{Name: "leaked", Role: tokens.Read, Hash: tokens.NewSecret().Hash()})
	must(t, err)
}

func TestMalformedTokenIsRefused(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a b", "a/b", "a\n", "é", strings.Repeat("a", 65)} {
		_, _, err := tokens.Set{}.With(tokenNamed(name))
		refused(t, err, "name")
	}
	_, _, err := tokens.Set{}.With(tokens.Token{Name: "a", Role: tokens.Read})
	refused(t, err, "has no hash")
	_, _, err = tokens.Set{}.With(tokens.Token{Name: "a", Role: "root", Hash: tokenNamed("a").Hash})
	refused(t, err, "role must be")
	refused(t, new(tokens.Role).UnmarshalText([]byte("Read")), "role must be")
}

func TestSetIsBoundedAndFitsIntoOneMessageOfACluster(t *testing.T) {
	var names []string
	var removed []tokens.Hash
	for i := range tokens.MaxTokens {
		names = append(names, strings.Repeat("n", 60)+strconv.Itoa(i))
		removed = append(removed, tokens.NewSecret().Hash(), tokens.NewSecret().Hash())
	}
	full := setOf(t, names...).WithRemovals(removed)
	_, _, err := full.With(tokenNamed("one-more"))
	wantErr(t, err, tokens.ErrConflict)
	if len(full.Removed) != 1000 || full.Removed[999] != removed[len(removed)-1] {
		t.Fatalf("it remembers %d removals, or not the latest", len(full.Removed))
	}
	stored, err := full.Encode()
	must(t, err)
	if len(stored) > 512<<10 {
		t.Fatalf("it takes %d bytes", len(stored))
	}
}
