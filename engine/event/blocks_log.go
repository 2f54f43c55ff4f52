package event

import "github.com/beacon/beacon/qmail"

// This file is how the log keeps the blocks, which are too many for a segment's header.
//
//   - State.BlocksAt is where the whole list was last written.
//   - Every change since then lies within blockWindow of that offset, so a start reads no more than that.
//     The list is written again before a change that would lie further off.
//   - It is also written again before an expiry that would pass it.
//   - Lists and changes are each written twice, so that one damaged record costs nothing.
const (
	blockWindow = 1 << 20

	maxBlockSize       = 2*qmail.MailboxSize + 1
	maxBlockEventFrame = 64 // All of a framed event but its blocks.
)

// Sink takes the events of a batch that is being decided.
type Sink interface {
	// Add sets the event's Offset, and moves State past it.
	Add(*Event) error
	State() State
	// End is the offset that the next event will get.
	End() Offset
}

// WriteChange writes a Blocking or Unblocking event and its copy. If the list is due, that comes
// before the change and not after it, so that a torn batch leaves no change outside the window.
func (l *BlockList) WriteChange(to Sink, kind Kind, blocks []Block) error {
	state := to.State()
	end := to.End() + Offset(2*(maxBlockEventFrame+len(blocks)*maxBlockSize))
	inWindow := state.hasBlockList() && end <= state.BlocksAt+blockWindow
	if l.LostCopy || !inWindow {
		if err := l.writeWhole(to); err != nil {
			return err
		}
	}
	change := Event{Kind: kind, Blocks: blocks}
	if err := to.Add(&change); err != nil {
		return err
	}
	edit, _ := EditOfBlocks(&change)
	return to.Add(&Event{Kind: BlocksRestated, blocksAt: to.State().BlocksAt, restated: edit})
}

// CarryPast writes the list again if a horizon would expire it, or if it has lost a copy.
func (l *BlockList) CarryPast(to Sink, horizon Offset) error {
	wouldExpire := l.Len() > 0 && to.State().BlocksAt < horizon
	if l.LostCopy || wouldExpire {
		return l.writeWhole(to)
	}
	return nil
}

// writeWhole moves the state to the new list only with its second copy.
func (l *BlockList) writeWhole(to Sink) error {
	whole := newBlockEdit(replacesBlocks, l.All())
	first := Event{Kind: BlocksRestated, blocksAt: to.State().BlocksAt, restated: whole}
	if err := to.Add(&first); err != nil {
		return err
	}
	return to.Add(&Event{Kind: BlocksRestated, blocksAt: first.Offset, restated: whole})
}

// hasBlockList is false if there never was a list, or if it was empty and was left to expire.
func (s *State) hasBlockList() bool { return s.BlocksAt != 0 && s.BlocksAt >= s.Horizon }

// LoadBlocks reads the list that a state points to. If damage has taken both its copies, it makes
// what it can of the whole log.
func (l *Log) LoadBlocks(s State) (BlockList, error) {
	if !s.hasBlockList() {
		return BlockList{}, nil
	}
	list, copies, err := l.readBlocks(Span{From: s.BlocksAt, To: s.BlocksAt + blockWindow})
	if err != nil {
		return BlockList{}, err
	}
	if copies < 2 {
		list.LostCopy = true
	}
	if copies > 0 {
		return list, nil
	}

	list, copies, err = l.readBlocks(Span{From: l.ScanStart(0), To: l.End()})
	if err != nil {
		return BlockList{}, err
	}
	if copies == 0 {
		l.logger.Error("damage has taken every copy of the block list; check it with beacon block list", "offset", uint64(s.BlocksAt))
	}
	list.LostCopy = true
	return list, nil
}

// readBlocks applies the events that begin in a span, and counts the whole lists among them.
func (l *Log) readBlocks(span Span) (list BlockList, copies int, err error) {
	apply := func(ev *Event, _ Offset) error {
		if ev.Offset >= span.To {
			return ErrStopScan
		}
		if edit, ok := EditOfBlocks(ev); ok {
			list.Apply(edit)
			if edit.effect == replacesBlocks {
				copies++
			}
		}
		return nil
	}
	damaged := false
	noteDamage := func(d *Damage) {
		if d.From < span.To {
			damaged = true
		}
	}
	err = l.Scan(Span{From: span.From, To: l.End()}, apply, noteDamage)
	list.LostCopy = damaged
	return list, copies, err
}
