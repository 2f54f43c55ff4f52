package admin

import (
	"context"

	"github.com/beacon/beacon/engine"
)

// Block implements Store.
func (l *Local) Block(_ context.Context, blocks []engine.Block) (int, error) {
	return l.engine.Block(blocks...)
}

// Unblock implements Store.
func (l *Local) Unblock(_ context.Context, blocks []engine.Block) (int, error) {
	return l.engine.Unblock(blocks...)
}

// Blocks implements Store.
func (l *Local) Blocks(context.Context) ([]engine.Block, error) { return l.engine.Blocks(), nil }

// Block implements Store.
func (c *Client) Block(ctx context.Context, blocks []engine.Block) (int, error) {
	return call[int](ctx, c, request{Operation: opBlock, Blocks: blocks}, nil)
}

// Unblock implements Store.
func (c *Client) Unblock(ctx context.Context, blocks []engine.Block) (int, error) {
	return call[int](ctx, c, request{Operation: opUnblock, Blocks: blocks}, nil)
}

// Blocks implements Store.
func (c *Client) Blocks(ctx context.Context) ([]engine.Block, error) {
	return call[[]engine.Block](ctx, c, request{Operation: opBlocks}, nil)
}
