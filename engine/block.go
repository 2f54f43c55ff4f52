package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// MaxBlocks is the most blocks that a store can have.
const MaxBlocks = 10_000

// ErrTooManyBlocks is wrapped by the refusal of blocks past MaxBlocks.
var ErrTooManyBlocks = errors.New("the block list is full")

// Block keeps a sender's Tells, edits and repeats from one recipient or from all. It removes
// nothing that is held already, and lasts until it is removed.
type Block struct {
	Sender qmail.Mailbox  `json:"sender"`
	To     *qmail.Mailbox `json:"to"` // Nil for every recipient.
}

func (b Block) String() string {
	if b.To == nil {
		return fmt.Sprintf("%s for every recipient", b.Sender)
	}
	return fmt.Sprintf("%s for %s", b.Sender, b.To)
}

// Block adds all the blocks or none, and returns how many of them are new once they are on disk.
func (e *Engine) Block(blocks ...Block) (added int, err error) {
	return e.changeBlocks(BlockEvent, blocks)
}

// Unblock removes blocks, and returns how many of them there were. A block for every recipient and
// one for a single recipient are two entries, and neither removes the other.
func (e *Engine) Unblock(blocks ...Block) (removed int, err error) {
	return e.changeBlocks(UnblockEvent, blocks)
}

// Blocks lists the blocks in order of sender, and then of recipient.
func (e *Engine) Blocks() []Block { return blocksOf(sortBlocks(e.projection.blockKeys())) }

func (p *projection) blockKeys() []blockKey {
	p.drafting.Lock()
	defer p.drafting.Unlock()
	return slices.Collect(maps.Keys(p.blocks.set))
}

func (e *Engine) changeBlocks(kind EventKind, blocks []Block) (changed int, err error) {
	if err := e.calls.enter(); err != nil {
		return 0, err
	}
	defer e.calls.leave()
	return e.decider.changeBlocks(kind, slices.Compact(sortBlocks(keysOf(blocks))))
}

func (d *decider) changeBlocks(kind EventKind, keys []blockKey) (changed int, err error) {
	err = d.commit(func(b *batch) error {
		if err := d.refusal(b); err != nil {
			return err
		}
		list := &d.projection.blocks
		keys = slices.DeleteFunc(keys, func(k blockKey) bool { return list.set[k] == (kind == BlockEvent) })
		switch {
		case len(keys) == 0: // After this append, a contrary change that failed can no longer turn up.
			return b.addState(ClockEvent, b.state)
		case kind == BlockEvent && len(list.set)+len(keys) > MaxBlocks:
			return fmt.Errorf("%w: it has %d blocks, and %d more would pass the limit of %d; remove some first",
				ErrTooManyBlocks, len(list.set), len(keys), MaxBlocks)
		}
		return b.addBlockChange(list, kind, keys)
	})
	if err != nil {
		return 0, err
	}
	return len(keys), nil
}

// blockKey is a Block that can be compared.
type blockKey struct {
	sender, to qmail.Mailbox
	narrow     bool // It holds only for to.
}

func keysOf(blocks []Block) []blockKey {
	keys := make([]blockKey, len(blocks))
	for i, b := range blocks {
		if keys[i].sender = b.Sender; b.To != nil {
			keys[i].to, keys[i].narrow = *b.To, true
		}
	}
	return keys
}

func blocksOf(keys []blockKey) []Block {
	blocks := make([]Block, len(keys))
	for i, k := range keys {
		if blocks[i].Sender = k.sender; k.narrow {
			blocks[i].To = new(k.to)
		}
	}
	return blocks
}

func sortBlocks(keys []blockKey) []blockKey {
	slices.SortFunc(keys, func(a, b blockKey) int {
		switch {
		case a.sender != b.sender:
			return compareMailboxes(a.sender, b.sender)
		case a.narrow == b.narrow:
			return compareMailboxes(a.to, b.to)
		case a.narrow:
			return 1
		}
		return -1
	})
	return keys
}

func compareMailboxes(a, b qmail.Mailbox) int {
	return cmp.Or(cmp.Compare(a.Denomination, b.Denomination), cmp.Compare(a.Serial, b.Serial))
}

// blockList is the blocks in force.
type blockList struct {
	set  map[blockKey]bool
	worn bool // The log has lost a copy of something in it.
}

func (l *blockList) stops(r qmail.Record, to qmail.Mailbox) bool {
	return len(l.set) > 0 && (l.set[blockKey{sender: r.Sender()}] || l.set[blockKey{r.Sender(), to, true}])
}

// blockEdit is what one event does to the list. Doing it twice is harmless.
type blockEdit struct {
	effect blockEffect
	keys   []blockKey
}

// blockEffect has the values that are in the log.
type blockEffect uint8

const (
	replacesBlocks blockEffect = iota
	addsBlocks
	removesBlocks
)

func (l *blockList) apply(edit blockEdit) {
	if edit.effect == replacesBlocks {
		*l = blockList{}
	}
	if l.set == nil {
		l.set = make(map[blockKey]bool, len(edit.keys))
	}
	for _, k := range edit.keys {
		if edit.effect == removesBlocks {
			delete(l.set, k)
		} else {
			l.set[k] = true
		}
	}
}
