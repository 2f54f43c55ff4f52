package fuzz

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/model"
	"github.com/beacon/beacon/qmail"
)

type keptCursor struct {
	mailbox qmail.Mailbox
	cursor  qmail.Cursor
}

// sighting is all that readers can see of the store.
type sighting struct {
	tells   map[qmail.Mailbox][]seenTell
	expired map[keptCursor]bool // For the cursors that were tried.
	blocks  []engine.Block
}

type seenTell struct {
	engine.Tell
	ackedBy []qmail.Device
	offset  engine.Offset
}

func (v *sighting) find(d *model.Delivery) *seenTell {
	for i, t := range v.tells[d.Mailbox] {
		if t.Record.GUID() == d.Record.GUID() {
			return &v.tells[d.Mailbox][i]
		}
	}
	return nil
}

func (v *sighting) shows(d *model.Delivery) bool {
	if expired, tried := v.expired[keptCursor{d.Mailbox, d.Cursor}]; tried && !expired {
		return true
	}
	t := v.find(d)
	return !d.Replaced && t != nil && bytes.Equal(t.Record, d.Record)
}

var errDamage = errors.New("no fault here damages a record, but the index has a Tell that cannot be read")

func look(e *engine.Engine, cursors []keptCursor) (*sighting, error) {
	v := &sighting{map[qmail.Mailbox][]seenTell{}, map[keptCursor]bool{}, e.Blocks()}
	for _, m := range mailboxes {
		var p engine.Page
		if err := e.Read(engine.Query{Mailbox: m}, &p); err != nil {
			return nil, err
		}
		var held []engine.HeldTell
		err := e.InspectEach(context.Background(), m, func(t *engine.HeldTell) error {
			held = append(held, *t)
			return nil
		})
		if err != nil {
			return nil, err
		} else if len(held) != len(p.Tells) {
			return nil, errDamage
		}
		for i, t := range p.Tells {
			v.tells[m] = append(v.tells[m], seenTell{t, held[i].AckedBy, held[i].Offset})
		}
	}
	var p engine.Page
	for _, c := range cursors {
		if err := e.Read(engine.Query{Mailbox: c.mailbox, After: c.cursor, Limit: engine.Limit{Tells: 1}}, &p); err != nil {
			return nil, err
		}
		v.expired[c] = p.CursorExpired
	}
	return v, nil
}

// settle looks at the engine and requires it to be the model, or else one of the others, which then
// becomes the model. Only a thorough look tries the kept cursors and allows for expiry.
func (s *sim) settle(thorough bool, others []*model.Store) {
	var cursors []keptCursor
	if thorough {
		cursors = s.cursors
	}
	v, err := look(s.engine, cursors)
	if errors.Is(err, errDamage) {
		s.t.Fatal(err)
	}
	if s.failedRead(err) { // An index that failed to open again answers nothing until it is mended.
		s.freeDisk()
		must(s.t, s.engine.Upkeep())
		v, err = look(s.engine, s.cursors)
		must(s.t, err)
		thorough = true
	}
	var broken []error
	for i, store := range append([]*model.Store{s.model}, others...) {
		store = store.Clone()
		expired := thorough && expireUnseen(store, v)
		if err := holdsExactly(store, v); err != nil {
			broken = append(broken, err)
			continue
		}
		if i > 0 {
			s.tally["a failed write turned up"]++
		}
		if expired {
			s.tally["an expiry"]++
			s.doubts = nil
		}
		s.model = store
		s.learnCursors(v)
		return
	}
	s.t.Fatalf("%v\n(and none of %d outcomes of failed writes explains it)", broken[0], len(others))
}

// expireUnseen drops the oldest deliveries as far as they are gone and were allowed to go. It
// reports whether a Tell was among them.
func expireUnseen(store *model.Store, v *sighting) (expired bool) {
	for len(store.Deliveries) > 0 && store.Deliveries[0].Age >= retention && !v.shows(&store.Deliveries[0]) {
		expired = expired || !store.Deliveries[0].Replaced
		store.Deliveries = store.Deliveries[1:]
	}
	return expired
}

func (s *sim) learnCursors(v *sighting) {
	for _, m := range mailboxes {
		for i, d := range s.model.Held(m) {
			d.Offset = v.tells[m][i].offset
			if !d.Cursor.IsZero() {
				continue
			}
			d.Cursor = v.tells[m][i].Cursor
			if slices.Contains(s.cursors, keptCursor{m, d.Cursor}) {
				s.t.Fatalf("a cursor is given out once, but %s names Tell %d now", d.Cursor, guidNumber(d.Record.GUID()))
			}
			s.cursors = append(s.cursors, keptCursor{m, d.Cursor})
		}
	}
}

// keep fails the run if a promise was broken.
func (s *sim) keep(promises ...error) {
	s.t.Helper()
	must(s.t, errors.Join(promises...))
}
