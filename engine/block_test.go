package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestBlockStopsTellsEditsAndRepeatsAndRemovesNothing(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	held := b.Send(Bob, 1)[0]
	Equal(t, "blocks added", b.MustBlock(engine.Block{Sender: Alice, To: &Bob}, engine.Block{Sender: Alice, To: &Bob}), 1)
	for _, r := range []qmail.Record{NewRecord(Alice), held, EditOf(held)} {
		b.WantPublish(engine.Blocked, r, Bob)
	}
	b.Want(engine.Query{Mailbox: Bob}, held)
	b.WantPublish(engine.Delivered, held, Carol)
	b.WantPublish(engine.Delivered, NewRecord(Carol), Bob)

	Equal(t, "blocks added", b.MustBlock(engine.Block{Sender: Alice}, engine.Block{Sender: Alice, To: &Bob}), 1)
	b.WantPublish(engine.Blocked, NewRecord(Alice), Carol)
	Equal(t, "blocks removed", b.MustUnblock(engine.Block{Sender: Alice}, engine.Block{Sender: Carol}), 1)
	b.WantPublish(engine.Delivered, NewRecord(Alice), Carol)
	b.WantPublish(engine.Blocked, held, Bob)
	b.MustUnblock(engine.Block{Sender: Alice, To: &Bob})
	b.WantPublish(engine.Repeated, held, Bob)
}

func TestBlocksOutliveTheRetention(t *testing.T) {
	for _, tells := range []int{0, 200} {
		b := OpenStill(t, engine.Options{Retention: time.Hour})
		b.MustBlock(engine.Block{Sender: Carol}, engine.Block{Sender: Alice, To: &Carol}, engine.Block{Sender: Bob})
		b.MustUnblock(engine.Block{Sender: Bob})
		for _, then := range []func(){b.Restart, b.Rebuild, b.Restart, b.Restart} {
			b.Send(Bob, tells)
			b.Pass(40 * time.Minute)
			then()
			b.WantBlocks(engine.Block{Sender: Alice, To: &Carol}, engine.Block{Sender: Carol})
		}
		Equal(t, "block events left in the log", len(b.EventsOf(engine.BlockEvent)), 0)

		b.Pass(2 * time.Hour)
		end := b.Stats().End
		b.Pass(2 * time.Hour)
		Equal(t, "the end of an idle log", b.Stats().End, end)
		b.MustUnblock(b.Blocks()...)
		for range 2 {
			b.Restart()
			b.Pass(2 * time.Hour)
			b.WantBlocks()
		}
		b.MustBlock(engine.Block{Sender: Bob})
		b.Restart()
		b.WantBlocks(engine.Block{Sender: Bob})
	}
}

func blocksLackACopy(b *Beacon) bool {
	projection := b.Parts().Projection
	draft := projection.Begin()
	defer projection.End()
	return draft.Blocks().LostCopy
}

func TestDamageToOneRecordCostsNoBlock(t *testing.T) {
	for damaged, events := 0, 1; damaged < events; damaged++ {
		b := OpenStill(t, engine.Options{})
		b.MustBlock(engine.Block{Sender: Alice}, engine.Block{Sender: Bob})
		b.Pass(time.Second) // This carries the list to a new segment, and trims the first.
		b.MustBlock(engine.Block{Sender: Carol})
		b.MustUnblock(engine.Block{Sender: Bob})
		logged := b.EventsOf(engine.BlockEvent, engine.UnblockEvent, engine.BlockListEvent)
		events = len(logged)
		b.Rot(logged[damaged].Offset)
		b.WantBlocks(engine.Block{Sender: Alice}, engine.Block{Sender: Carol})

		b.Pass(time.Second)
		Equal(t, "a copy is still missing", blocksLackACopy(b), false)
		b.Restart()
		b.WantBlocks(engine.Block{Sender: Alice}, engine.Block{Sender: Carol})
	}
}

func TestEarlierListStandsInWhenBothCopiesAreDamaged(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.MustBlock(engine.Block{Sender: Bob})
	b.Send(Bob, (1<<20)/len(NewRecord(Alice))) // So far that the next change writes the list again.
	b.MustBlock(engine.Block{Sender: Carol})
	lists := b.EventsOf(engine.BlockListEvent)
	Equal(t, "lists and repeated changes", len(lists), 6)
	b.Restart()
	b.WantBlocks(engine.Block{Sender: Bob}, engine.Block{Sender: Carol})
	b.Rot(lists[3].Offset, lists[4].Offset)
	b.WantBlocks(engine.Block{Sender: Bob}, engine.Block{Sender: Carol})
}

func TestBlockListHasALimitAndNoBatchOfItIsLarge(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	full := make([]engine.Block, engine.MaxBlocks)
	for i := range full {
		full[i] = engine.Block{Sender: qmail.Mailbox{Serial: qmail.Serial(100 + i)}, To: &Bob}
	}
	b.MustBlock(full[1:]...)
	if _, err := b.Block(full[0], engine.Block{Sender: Alice}); !errors.Is(err, engine.ErrTooManyBlocks) {
		t.Fatalf("past the limit: %v", err)
	}
	Equal(t, "blocks added", b.MustBlock(full...), 1)
	for range 6 {
		for _, change := range []func(...engine.Block) int{b.MustUnblock, b.MustBlock} {
			before := b.Stats().End
			change(full...)
			Below(t, "the batch's size", b.Stats().End-before, 512<<10)
		}
		b.Restart()
		b.WantBlocks(full...)
	}
}
