package admin

import (
	"context"
	"time"

	"github.com/beacon/beacon/engine"
)

// Retention is a store's, and what could change it.
type Retention struct {
	InForce time.Duration
	Flag    time.Duration // The running beacon's --retention, or zero.
}

// Retention implements Store.
func (l *Local) Retention(context.Context) (Retention, error) {
	return Retention{InForce: l.engine.Retention(), Flag: l.retentionFlag}, nil
}

// SetRetention implements Store.
func (l *Local) SetRetention(ctx context.Context, to time.Duration, preview bool) (engine.RetentionPreview, error) {
	effect, err := l.engine.PreviewRetention(ctx, to)
	if err != nil || preview {
		return effect, err
	}
	return effect, l.engine.SetRetention(to)
}

// Retention implements Store.
func (c *Client) Retention(ctx context.Context) (Retention, error) {
	return call[Retention](ctx, c, request{Operation: opRetention}, nil)
}

// SetRetention implements Store.
func (c *Client) SetRetention(ctx context.Context, to time.Duration, preview bool) (engine.RetentionPreview, error) {
	return call[engine.RetentionPreview](ctx, c, request{Operation: opSetRetention, Retention: to, Preview: preview}, nil)
}
