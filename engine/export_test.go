package engine

import (
	"context"

	"github.com/beacon/beacon/engine/internal/commit"
)

const (
	PurgedAtOnce    = purgedAtOnce
	UnpurgedAtOnce  = unpurgedAtOnce
	InspectedAtOnce = inspectedAtOnce
)

func (e *Engine) Parts() *commit.Parts { return e.parts }

func (e *Engine) UnpurgeInPagesOf(ctx context.Context, perPage int, u Unpurge) (UnpurgeResult, error) {
	return e.unpurge(ctx, u, perPage, nil)
}
