package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Verification is what a check of the log, and of the index against it, has found.
type Verification struct {
	Sound        bool        `json:"sound"`
	Events       int64       `json:"events"`
	Damage       []Damage    `json:"damage"`
	Torn         *Damage     `json:"torn_tail,omitempty" jsonschema:"An unfinished batch, as a crash leaves. It is no fault."`
	IndexMissing bool        `json:"index_missing"`
	IndexFault   string      `json:"index_fault,omitempty"`
	Mismatches   []TellPlace `json:"mismatches" jsonschema:"Up to a thousand Tells for which the index differs from a replay."`
}

// Damage is a span of the log that should hold events and does not.
type Damage struct {
	File   string        `json:"file"`
	Byte   int64         `json:"byte"`
	Offset engine.Offset `json:"offset"`
	Bytes  int64         `json:"bytes"`
	Cause  string        `json:"cause"`
	Tells  []TellPlace   `json:"tells" jsonschema:"Those that the index still knows to have been there."`
}

// TellPlace names a Tell.
type TellPlace struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Offset  engine.Offset `json:"offset"`
}

func newDamage(d *engine.Damage) Damage {
	return Damage{File: d.File, Byte: d.Position, Offset: d.From, Bytes: int64(d.To - d.From), Cause: d.Cause, Tells: []TellPlace{}}
}

// Span is the damage as the engine names it. It is also the error that describes it.
func (d Damage) Span() *engine.Damage {
	return &engine.Damage{File: d.File, Position: d.Byte, From: d.Offset, To: d.Offset + engine.Offset(d.Bytes), Cause: d.Cause}
}

// Verify implements Store.
func (l *Local) Verify(ctx context.Context, progress func(done, total int64)) (Verification, error) {
	found, err := l.engine.Verify(ctx, progress)
	fault, _, _ := strings.Cut(errorText(found.IndexFault), "\n") // Pebble adds a line that means nothing to an operator.
	v := Verification{
		Sound: found.Sound(), Events: found.Events, IndexMissing: found.IndexMissing, IndexFault: fault,
		Damage: []Damage{}, Mismatches: []TellPlace{},
	}
	for _, d := range found.Damage {
		v.Damage = append(v.Damage, newDamage(d))
	}
	if found.Torn != nil {
		v.Torn = new(newDamage(found.Torn))
	}
	for _, m := range found.Mismatches {
		i := slices.IndexFunc(found.Damage, func(d *engine.Damage) bool { return d.From <= m.Offset && m.Offset < d.To })
		if i >= 0 {
			v.Damage[i].Tells = append(v.Damage[i].Tells, TellPlace(m))
		} else {
			v.Mismatches = append(v.Mismatches, TellPlace(m))
		}
	}
	return v, err
}
