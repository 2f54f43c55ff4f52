package engine

import "github.com/beacon/beacon/engine/internal/commit"

const (
	PurgedAtOnce    = purgedAtOnce
	InspectedAtOnce = inspectedAtOnce
)

func (e *Engine) Parts() *commit.Parts { return e.parts }
