package admin

import (
	"context"

	"github.com/beacon/beacon/engine"
)

// Purge implements Store.
func (l *Local) Purge(ctx context.Context, p engine.Purge, visit func(*engine.HeldTell) error) (engine.PurgeResult, error) {
	return l.engine.Purge(ctx, p, visit)
}

// Purge implements Store.
func (c *Client) Purge(ctx context.Context, p engine.Purge, visit func(*engine.HeldTell) error) (engine.PurgeResult, error) {
	return call[engine.PurgeResult](ctx, c, request{Operation: opPurge, Purge: p}, func(r reply) error { return visit(r.Tell) })
}
