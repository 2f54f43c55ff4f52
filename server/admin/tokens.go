package admin

import (
	"context"
	"time"

	"github.com/beacon/beacon/engine/tokens"
)

// Token is what can be shown of a token.
type Token struct {
	Name  string      `json:"name"`
	Role  tokens.Role `json:"role"`
	Added time.Time   `json:"added"`
}

// Tokens implements Store.
func (l *Local) Tokens(context.Context) ([]Token, error) {
	store, err := l.tokens()
	if err != nil {
		return nil, err
	}
	stored, err := store.List()
	list := []Token{}
	for _, t := range stored {
		list = append(list, Token{Name: t.Name, Role: t.Role, Added: t.Added})
	}
	return list, err
}

// AddToken implements Store.
func (l *Local) AddToken(ctx context.Context, token tokens.Token) (bool, error) {
	store, err := l.tokens()
	if err != nil {
		return false, err
	}
	return store.Add(ctx, token)
}

// RemoveToken implements Store.
func (l *Local) RemoveToken(ctx context.Context, name string) error {
	store, err := l.tokens()
	if err != nil {
		return err
	}
	return store.Remove(ctx, name)
}

// LookUpToken is as tokens.Store's Lookup.
func (b *Beacon) LookUpToken(hash tokens.Hash) (tokens.Token, error) {
	store, err := b.tokens()
	if err != nil {
		return tokens.Token{}, err
	}
	return store.Lookup(hash)
}
