package fuzz

import (
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine/tokens"
)

// tokenFate is what the operator was last told of a token.
type tokenFate int

const (
	tokenInDoubt tokenFate = iota // The call failed.
	tokenAdmitted
	tokenRefused
)

func numberedToken(i int) tokens.Token { return tokenNamed(fmt.Sprint("token-", i)) }

// changeToken adds a new token, or removes an earlier one.
func (s *sim) changeToken() {
	file := tokens.OpenFileOn(s.process, dataDir)
	i := len(s.tokens)
	if i == 0 || s.chance(60) {
		s.note("add token %d", i)
		s.tokens = append(s.tokens, tokenInDoubt)
		_, err := file.Add(s.t.Context(), numberedToken(i))
		if !s.failed("the addition of a token", err) {
			s.tokens[i] = tokenAdmitted
		}
		return
	}
	i = s.rand.IntN(i)
	if s.tokens[i] != tokenAdmitted {
		return
	}
	s.note("remove token %d", i)
	s.tokens[i] = tokenInDoubt
	if !s.failed("the removal of a token", file.Remove(s.t.Context(), numberedToken(i).Name)) {
		s.tokens[i] = tokenRefused
	}
}

// refuseAllTokens follows a restore.
func (s *sim) refuseAllTokens() {
	for i := range s.tokens {
		s.tokens[i] = tokenRefused
	}
}

func tokensLastUntilRemoved(store tokens.Store, fates []tokenFate) error {
	for i, fate := range fates {
		_, err := store.Lookup(numberedToken(i).Hash)
		if fate == tokenAdmitted && err != nil {
			return fmt.Errorf("tokens last until they are removed, but token %d gives: %w", i, err)
		}
		if fate == tokenRefused && !errors.Is(err, tokens.ErrUnknown) {
			return fmt.Errorf("no token comes back, but token %d is not refused as unknown", i)
		}
	}
	return nil
}
