package main

import (
	"context"
	"fmt"

	"github.com/beacon/beacon/engine"
)

type rebuildVerb struct {
	storeFlags
	KeepCursors bool `help:"Leave earlier cursors valid."`
}

func (v *rebuildVerb) Run(ctx context.Context) error {
	if err := engine.Rebuild(ctx, v.Data, engine.Options{}, v.KeepCursors); err != nil {
		return err
	}
	fmt.Println("rebuilt the index of", v.Data)
	return nil
}
