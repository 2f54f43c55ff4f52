// Package fair keeps the latest entries of many owners in bounded memory, so that no owner can push out the others'.
//
// An owner's latest entries, up to its share, are its own. Its earlier ones are surplus. When the record is full,
// the oldest surplus entry goes. Only while there are few of those does the oldest of all owners' own go instead.
// So an owner takes at most its share and the room for surplus from the others, however much it adds.
package fair

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
)

// Limits are numbers of entries. Share and Surplus together must be less than Total.
type Limits struct {
	Total   int
	Share   int // Of each owner.
	Surplus int // The room that surplus entries have even in a record that the owners' own would fill.
}

// Record is safe for concurrent use.
type Record[Owner comparable, Value any] struct {
	limits Limits

	mu      sync.Mutex
	added   uint64
	own     list.List                 // Of *entry, oldest first.
	byOwner map[Owner][]*list.Element // The elements of own, oldest first.
	surplus []entry[Owner, Value]     // In the order in which they became surplus.
}

type entry[Owner comparable, Value any] struct {
	number uint64
	owner  Owner
	value  Value
}

// NewRecord returns an empty Record.
func NewRecord[Owner comparable, Value any](limits Limits) *Record[Owner, Value] {
	return &Record[Owner, Value]{limits: limits, byOwner: map[Owner][]*list.Element{}}
}

// Add keeps a value, and drops another if the record is full.
func (r *Record[Owner, Value]) Add(owner Owner, value Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.added++
	*r.nextEntryLocked(owner) = entry[Owner, Value]{number: r.added, owner: owner, value: value}
	if r.own.Len()+len(r.surplus) <= r.limits.Total {
		return
	}
	if len(r.surplus) > r.limits.Surplus {
		r.surplus = r.surplus[1:]
	} else {
		r.dropOldestOwnLocked()
	}
}

// nextEntryLocked returns the place for an owner's newest entry. If the owner has its share, that is the place
// of its oldest, which becomes surplus.
func (r *Record[Owner, Value]) nextEntryLocked(owner Owner) *entry[Owner, Value] {
	elements := r.byOwner[owner]
	if len(elements) < r.limits.Share {
		next := new(entry[Owner, Value])
		r.byOwner[owner] = append(elements, r.own.PushBack(next))
		return next
	}
	oldest := elements[0]
	r.surplus = append(r.surplus, *r.entryOf(oldest))
	r.own.MoveToBack(oldest)
	copy(elements, elements[1:])
	elements[len(elements)-1] = oldest
	return r.entryOf(oldest)
}

func (r *Record[Owner, Value]) dropOldestOwnLocked() {
	oldest := r.own.Front()
	owner := r.entryOf(oldest).owner
	r.own.Remove(oldest)
	r.byOwner[owner] = slices.Delete(r.byOwner[owner], 0, 1)
	if len(r.byOwner[owner]) == 0 {
		delete(r.byOwner, owner)
	}
}

func (*Record[Owner, Value]) entryOf(element *list.Element) *entry[Owner, Value] {
	return element.Value.(*entry[Owner, Value])
}

// Select returns the values that are wanted, oldest first. The slice is never nil.
func (r *Record[Owner, Value]) Select(wanted func(*Value) bool) []Value {
	var entries []entry[Owner, Value]
	for e := range r.entries {
		if wanted(&e.value) {
			entries = append(entries, *e)
		}
	}
	slices.SortFunc(entries, func(a, b entry[Owner, Value]) int { return cmp.Compare(a.number, b.number) })
	values := make([]Value, len(entries))
	for i := range entries {
		values[i] = entries[i].value
	}
	return values
}

// Latest returns the newest value that is wanted.
func (r *Record[Owner, Value]) Latest(wanted func(*Value) bool) (value Value, found bool) {
	var latest entry[Owner, Value]
	for e := range r.entries {
		if e.number > latest.number && wanted(&e.value) {
			latest = *e
		}
	}
	return latest.value, latest.number > 0
}

// entries yields all in no order, and holds the lock meanwhile.
func (r *Record[Owner, Value]) entries(yield func(*entry[Owner, Value]) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.surplus {
		if !yield(&r.surplus[i]) {
			return
		}
	}
	for element := r.own.Front(); element != nil; element = element.Next() {
		if !yield(r.entryOf(element)) {
			return
		}
	}
}
