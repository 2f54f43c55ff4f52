//go:build linux

package cases

import (
	"context"
	"errors"
)

func (s *suite) waiters(context.Context) error { return errors.New("the engine is not there yet") }
