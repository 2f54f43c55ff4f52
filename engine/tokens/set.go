package tokens

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// maxRemoved is how many removed tokens are remembered.
const maxRemoved = 1000

// Set is all that a Store knows at one moment. Its zero value is empty. No method changes it, so it can
// be shared.
type Set struct {
	Tokens []Token `json:"tokens"` // By name.
	// Removed has the latest tokens that were removed, oldest first. It keeps the file of a token
	// that has leaked from being added again by mistake.
	Removed []Hash `json:"removed"`
}

// IsEmpty reports whether the set has no token, and remembers none.
func (s Set) IsEmpty() bool { return len(s.Tokens) == 0 && len(s.Removed) == 0 }

// Equal reports whether two sets have the same tokens and remember the same.
func (s Set) Equal(other Set) bool {
	return slices.EqualFunc(s.Tokens, other.Tokens, Token.equal) && slices.Equal(s.Removed, other.Removed)
}

// Lookup returns ErrUnknown if no token has the hash. How long it takes tells nothing of a secret.
func (s Set) Lookup(hash Hash) (Token, error) {
	for i := range s.Tokens {
		if s.Tokens[i].Hash == hash {
			return s.Tokens[i], nil
		}
	}
	return Token{}, ErrUnknown
}

// find returns where a name is, or where it belongs.
func (s Set) find(name string) (position int, found bool) {
	return slices.BinarySearchFunc(s.Tokens, name, func(t Token, name string) int { return cmp.Compare(t.Name, name) })
}

// With returns the set with a token, as Store.Add describes.
func (s Set) With(token Token) (next Set, added bool, err error) {
	if err := token.check(); err != nil {
		return s, false, err
	}
	position, isTaken := s.find(token.Name)
	if isTaken {
		return s, false, checkSame(s.Tokens[position], token)
	}
	if err := s.checkRoomFor(token.Hash); err != nil {
		return s, false, err
	}
	if token.Added.IsZero() {
		token.Added = time.Now().Truncate(time.Second)
	}
	token.Added = token.Added.UTC()
	s.Tokens = slices.Insert(slices.Clone(s.Tokens), position, token)
	return s, true, nil
}

func checkSame(known, token Token) error {
	switch {
	case known.Hash != token.Hash:
		return fmt.Errorf("%w: another token is named %s; remove that first, or choose another name", ErrConflict, known.Name)
	case known.Role != token.Role:
		return fmt.Errorf("%w: %s has the role %s; for another role make a new token", ErrConflict, known.Name, known.Role)
	default:
		return nil
	}
}

func (s Set) checkRoomFor(hash Hash) error {
	known, err := s.Lookup(hash)
	switch {
	case err == nil:
		return fmt.Errorf("%w: it is known already, as %s", ErrConflict, known.Name)
	case slices.Contains(s.Removed, hash):
		return fmt.Errorf("%w: it was removed earlier, and may have leaked; make a new one", ErrConflict)
	case len(s.Tokens) >= MaxTokens:
		return fmt.Errorf("%w: there are %d already; remove one first", ErrConflict, MaxTokens)
	default:
		return nil
	}
}

// Without returns the set without the token of a name, or an error that wraps ErrUnknown.
func (s Set) Without(name string) (Set, error) {
	if err := CheckName(name); err != nil {
		return s, fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	position, found := s.find(name)
	if !found {
		return s, fmt.Errorf("%w: %s", ErrUnknown, name)
	}
	return s.WithRemovals([]Hash{s.Tokens[position].Hash}), nil
}

// WithRemovals returns the set after some tokens were removed, whether it has them or not.
func (s Set) WithRemovals(hashes []Hash) Set {
	isRemoved := func(t Token) bool { return slices.Contains(hashes, t.Hash) }
	kept := slices.DeleteFunc(slices.Clone(s.Tokens), isRemoved)
	removed := slices.Clone(s.Removed)
	for _, hash := range hashes {
		if !slices.Contains(removed, hash) {
			removed = append(removed, hash)
		}
	}
	forgotten := max(0, len(removed)-maxRemoved)
	return Set{Tokens: kept, Removed: removed[forgotten:]}
}
