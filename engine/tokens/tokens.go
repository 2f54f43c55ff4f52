// Package tokens keeps the tokens that admit people and programs to a beacon's admin API.
//
// Only a token's hash is ever stored. A secret has 256 random bits, so a plain SHA-256 of it cannot be
// reversed. No event holds a token or its hash: a single beacon keeps them in a File, and package cluster
// keeps them beside the keys, with a Copy on each node.
package tokens

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"
)

// MaxTokens is how many tokens a beacon can have.
const MaxTokens = 1000

// Errors to test for with errors.Is.
var (
	// ErrUnknown says that there is no such token.
	ErrUnknown = errors.New("no such token")
	// ErrConflict is wrapped by each refusal to add a token that is well-formed.
	ErrConflict = errors.New("the token cannot be added")
)

// Store is the tokens of a beacon. Its methods are safe for concurrent use.
type Store interface {
	// List returns the tokens, by name.
	List() ([]Token, error)
	// Lookup does no I/O. It returns ErrUnknown if there is no such token, and another error if it
	// cannot be sure.
	Lookup(Hash) (Token, error)
	// Add returns false, and no error, if the store has that very name, role and hash already.
	Add(ctx context.Context, token Token) (added bool, err error)
	// Remove returns nil once no Lookup admits the token any more, and ErrUnknown if there is none of that name.
	Remove(ctx context.Context, name string) error
}

// Token is what is stored of a token.
type Token struct {
	Name  string    `json:"name"`
	Role  Role      `json:"role"`
	Hash  Hash      `json:"hash"`
	Added time.Time `json:"added"` // If it is zero, Add takes the present time.
}

func (t Token) equal(other Token) bool {
	return t.Name == other.Name && t.Role == other.Role && t.Hash == other.Hash && t.Added.Equal(other.Added)
}

func (t Token) check() error {
	if err := CheckName(t.Name); err != nil {
		return err
	}
	if t.Hash == (Hash{}) {
		return fmt.Errorf("the token %s has no hash", t.Name)
	}
	return t.Role.check()
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9._@-]{1,64}$`)

// CheckName refuses what cannot name a token. Its error does not repeat the text, which may be a secret
// that was given in the wrong place.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a token's name must be 1 to 64 letters, digits and . _ - @")
	}
	if name == "." || name == ".." {
		return errors.New("a token cannot be named . or .., which a URL cannot hold")
	}
	return nil
}

// Role says what a token admits to.
type Role string

// The roles.
const (
	Read     Role = "read"
	Operator Role = "operator"
	Hints    Role = "hints"
)

// UnmarshalText takes the name of a role.
func (r *Role) UnmarshalText(text []byte) error {
	role := Role(text)
	if err := role.check(); err != nil {
		return err
	}
	*r = role
	return nil
}

func (r Role) check() error {
	switch r {
	case Read, Operator, Hints:
		return nil
	default:
		return fmt.Errorf("a token's role must be %s, %s or %s", Read, Operator, Hints)
	}
}
