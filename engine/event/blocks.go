package event

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/beacon/beacon/qmail"
)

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

// compareBlocks orders by sender, and then puts the block for every recipient first.
func compareBlocks(a, b Block) int {
	switch {
	case a.Sender != b.Sender:
		return CompareMailboxes(a.Sender, b.Sender)
	case a.To != nil && b.To != nil:
		return CompareMailboxes(*a.To, *b.To)
	case a.To != nil:
		return 1
	case b.To != nil:
		return -1
	}
	return 0
}

// CompareMailboxes orders by denomination, and then by serial.
func CompareMailboxes(a, b qmail.Mailbox) int {
	return cmp.Or(cmp.Compare(a.Denomination, b.Denomination), cmp.Compare(a.Serial, b.Serial))
}

// DistinctBlocks returns a sorted copy in which each block stands once.
func DistinctBlocks(blocks []Block) []Block {
	sorted := slices.SortedFunc(slices.Values(blocks), compareBlocks)
	return slices.CompactFunc(sorted, func(a, b Block) bool { return a.key() == b.key() })
}

// blockKey is a Block that can be a map's key.
type blockKey struct {
	sender, to   qmail.Mailbox
	hasRecipient bool
}

func (b Block) key() blockKey {
	if b.To == nil {
		return blockKey{sender: b.Sender}
	}
	return blockKey{sender: b.Sender, to: *b.To, hasRecipient: true}
}

func (k blockKey) block() Block {
	if k.hasRecipient {
		return Block{Sender: k.sender, To: new(k.to)}
	}
	return Block{Sender: k.sender}
}

// BlockList is the blocks in force. The zero value has none.
type BlockList struct {
	set map[blockKey]bool
	// LostCopy says that the log has lost a copy of something in the list, which is then due to be written again.
	LostCopy bool
}

// Clone returns a list that later edits do not change.
func (l *BlockList) Clone() *BlockList {
	return &BlockList{set: maps.Clone(l.set), LostCopy: l.LostCopy}
}

// Len is the number of blocks.
func (l *BlockList) Len() int { return len(l.set) }

// Has reports whether exactly this block is in force.
func (l *BlockList) Has(b Block) bool { return l.set[b.key()] }

// Stops reports whether any block keeps a record from a recipient.
func (l *BlockList) Stops(r qmail.Record, to qmail.Mailbox) bool {
	if len(l.set) == 0 {
		return false
	}
	return l.Has(Block{Sender: r.Sender()}) || l.Has(Block{Sender: r.Sender(), To: &to})
}

// All lists the blocks in order of sender, and then of recipient.
func (l *BlockList) All() []Block {
	blocks := make([]Block, 0, len(l.set))
	for key := range l.set {
		blocks = append(blocks, key.block())
	}
	slices.SortFunc(blocks, compareBlocks)
	return blocks
}

// Apply makes an edit.
func (l *BlockList) Apply(edit BlockEdit) {
	if edit.effect == replacesBlocks {
		*l = BlockList{}
	}
	if l.set == nil {
		l.set = make(map[blockKey]bool, len(edit.keys))
	}
	for _, key := range edit.keys {
		if edit.effect == removesBlocks {
			delete(l.set, key)
		} else {
			l.set[key] = true
		}
	}
}

// BlockEdit is what one event does to the list. Doing it twice is harmless.
type BlockEdit struct {
	effect blockEffect
	keys   []blockKey
}

func newBlockEdit(effect blockEffect, blocks []Block) BlockEdit {
	edit := BlockEdit{effect: effect}
	for _, block := range blocks {
		edit.keys = append(edit.keys, block.key())
	}
	return edit
}

// blockEffect has the values that are in the log.
type blockEffect uint8

const (
	replacesBlocks blockEffect = iota
	addsBlocks
	removesBlocks
)

// EditOfBlocks returns false for an event that has nothing to do with blocks.
func EditOfBlocks(ev *Event) (BlockEdit, bool) {
	switch ev.Kind {
	case Blocking:
		return newBlockEdit(addsBlocks, ev.Blocks), true
	case Unblocking:
		return newBlockEdit(removesBlocks, ev.Blocks), true
	case BlocksRestated:
		return ev.restated, true
	default:
		return BlockEdit{}, false
	}
}
