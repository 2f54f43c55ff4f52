package admin

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/beacon/beacon/engine"
)

// Seconds is a duration that JSON shows as a number of seconds, with its fraction.
type Seconds time.Duration

// MarshalJSON implements json.Marshaler.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', -1, 64), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Seconds) UnmarshalJSON(number []byte) error {
	d, err := time.ParseDuration(string(number) + "s")
	if err != nil {
		return fmt.Errorf("%.40s is not a number of seconds, like 2592000", number)
	}
	*s = Seconds(d)
	return nil
}

// Retention is a store's, and what could change it.
type Retention struct {
	InForce Seconds `json:"retention_seconds"`
	Flag    Seconds `json:"flag_seconds,omitempty" jsonschema:"The running beacon's --retention, which holds again from its next start if it is longer."`
}

// Retention implements Store.
func (l *Local) Retention(context.Context) (Retention, error) {
	return Retention{InForce: Seconds(l.engine.Retention()), Flag: Seconds(l.retentionFlag)}, nil
}

// SetRetention implements Store.
func (l *Local) SetRetention(ctx context.Context, to time.Duration, preview bool) (engine.RetentionPreview, error) {
	if to <= 0 {
		return engine.RetentionPreview{}, fmt.Errorf("%w: the retention must be more than 0", ErrInvalid)
	}
	effect, err := l.engine.PreviewRetention(ctx, to)
	if err != nil || preview {
		return effect, err
	}
	return effect, l.engine.SetRetention(to)
}
