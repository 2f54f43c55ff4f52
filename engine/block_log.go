package engine

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// This file is how the log keeps the blocks, which are too many for a segment's header.
//
// The state says where the whole list was last written, and every change since then lies within
// blockWindow of that place, so a start reads no more than that. The list is written again before a
// change that would lie further off, and before an expiry that would pass it. Lists and changes are
// each written twice, so that one damaged record costs nothing.
const (
	blockWindow = 1 << 20

	maxBlockSize       = 2*qmail.MailboxSize + 1
	maxBlockEventFrame = 64 // All of a framed event but its blocks.
)

// addBlockChange puts a list before the change and not after it, so that a torn batch leaves no
// change outside the window.
func (b *batch) addBlockChange(list *blockList, kind EventKind, keys []blockKey) error {
	end := b.events.End() + Offset(2*(maxBlockEventFrame+len(keys)*maxBlockSize))
	if list.worn || !b.state.hasBlockList() || end > b.state.blocksAt+blockWindow {
		if err := b.addBlockList(list); err != nil {
			return err
		}
	}
	change := Event{Kind: kind, Blocks: blocksOf(keys)}
	if err := b.add(&change); err != nil {
		return err
	}
	return b.add(&Event{Kind: BlockListEvent, blocksAt: b.state.blocksAt, restated: change.blockEdit()})
}

// addBlockList moves the state to the new list only with its second copy.
func (b *batch) addBlockList(list *blockList) error {
	whole := blockEdit{replacesBlocks, sortBlocks(slices.Collect(maps.Keys(list.set)))}
	first := Event{Kind: BlockListEvent, blocksAt: b.state.blocksAt, restated: whole}
	if err := b.add(&first); err != nil {
		return err
	}
	return b.add(&Event{Kind: BlockListEvent, blocksAt: first.Offset, restated: whole})
}

// carryBlocks writes the list again if a horizon would expire it, or if it has lost a copy.
func (b *batch) carryBlocks(list *blockList, horizon Offset) error {
	if list.worn || len(list.set) > 0 && b.state.blocksAt < horizon {
		return b.addBlockList(list)
	}
	return nil
}

// hasBlockList is false if there never was a list, or if it was empty and was left to expire.
func (s *state) hasBlockList() bool { return s.blocksAt != 0 && s.blocksAt >= s.horizon }

// loadBlocks reads the list that a state points to.
func (l *eventLog) loadBlocks(s state) (blockList, error) {
	if !s.hasBlockList() {
		return blockList{}, nil
	}
	list, copies, err := l.readBlocks(span{s.blocksAt, s.blocksAt + blockWindow})
	if err == nil && copies == 0 {
		list, copies, err = l.readBlocks(span{l.ScanStart(0), l.End()})
		if list.worn = true; err == nil && copies == 0 {
			l.logger.Error("damage has taken every copy of the block list; check it with beacon block list", "offset", uint64(s.blocksAt))
		}
	}
	list.worn = list.worn || copies < 2
	return list, err
}

// readBlocks applies the events that begin in a stretch of the log, and counts the whole lists among them.
func (l *eventLog) readBlocks(part span) (list blockList, copies int, err error) {
	damaged := false
	err = l.scan(span{part.from, l.End()}, func(ev *Event, _ Offset) error {
		if ev.Offset >= part.to {
			return errStopScan
		}
		if ev.editsBlocks() {
			edit := ev.blockEdit()
			if list.apply(edit); edit.effect == replacesBlocks {
				copies++
			}
		}
		return nil
	}, func(d *Damage) { damaged = damaged || d.From < part.to })
	if list.worn = damaged; errors.Is(err, errStopScan) {
		err = nil
	}
	return list, copies, err
}

func (ev *Event) editsBlocks() bool {
	return ev.Kind == BlockEvent || ev.Kind == UnblockEvent || ev.Kind == BlockListEvent
}

func (ev *Event) blockEdit() blockEdit {
	switch ev.Kind {
	case BlockEvent:
		return blockEdit{addsBlocks, keysOf(ev.Blocks)}
	case UnblockEvent:
		return blockEdit{removesBlocks, keysOf(ev.Blocks)}
	default:
		return ev.restated
	}
}

func (ev *Event) appendBlocks(b []byte) []byte {
	edit := ev.blockEdit()
	if ev.Kind == BlockListEvent {
		b = binary.AppendUvarint(append(b, byte(edit.effect)), uint64(ev.blocksAt))
	}
	for _, k := range edit.keys {
		if b = appendFlag(k.sender.Append(b), k.narrow); k.narrow {
			b = k.to.Append(b)
		}
	}
	return b
}

// decodeBlocks reuses no memory, since a draft keeps the blocks.
func (ev *Event) decodeBlocks(d *decoder) {
	var edit blockEdit
	if ev.Kind == BlockListEvent {
		if edit.effect, ev.blocksAt = blockEffect(d.byte()), Offset(d.uvarint()); edit.effect > removesBlocks {
			d.fail()
		}
	}
	for len(d.rest) > 0 {
		k := blockKey{sender: d.mailbox(), narrow: d.byte() != 0}
		if k.narrow {
			k.to = d.mailbox()
		}
		edit.keys = append(edit.keys, k)
	}
	if ev.Kind == BlockListEvent {
		ev.restated = edit
	} else {
		ev.Blocks = blocksOf(edit.keys)
	}
}
