package engine

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

func (b *beacon) block(blocks ...Block) int {
	b.t.Helper()
	added, err := b.Block(blocks...)
	must(b.t, err)
	return added
}

func (b *beacon) unblock(blocks ...Block) int {
	b.t.Helper()
	removed, err := b.Unblock(blocks...)
	must(b.t, err)
	return removed
}

func (b *beacon) wantBlocks(want ...Block) {
	b.t.Helper()
	equal(b.t, "the block list", fmt.Sprint(b.Blocks()), fmt.Sprint(want))
}

func TestBlockStopsTellsEditsAndRepeatsAndRemovesNothing(t *testing.T) {
	b := openStill(t, Options{})
	held := b.send(bob, 1)[0]
	equal(t, "blocks added", b.block(Block{alice, &bob}, Block{alice, &bob}), 1)
	for _, r := range []qmail.Record{newRecord(alice), held, edited(held)} {
		b.publish(Blocked, r, bob)
	}
	b.want(Query{Mailbox: bob}, held)
	b.publish(Delivered, held, carol)
	b.publish(Delivered, newRecord(carol), bob)

	equal(t, "blocks added", b.block(Block{Sender: alice}, Block{alice, &bob}), 1)
	b.publish(Blocked, newRecord(alice), carol)
	equal(t, "blocks removed", b.unblock(Block{Sender: alice}, Block{Sender: carol}), 1)
	b.publish(Delivered, newRecord(alice), carol)
	b.publish(Blocked, held, bob)
	b.unblock(Block{alice, &bob})
	b.publish(Repeated, held, bob)
}

func TestBlocksOutliveTheRetention(t *testing.T) {
	for _, tells := range []int{0, 200} {
		b := openStill(t, Options{Retention: time.Hour})
		b.block(Block{Sender: carol}, Block{alice, &carol}, Block{Sender: bob})
		b.unblock(Block{Sender: bob})
		for _, then := range []func(){b.restart, b.rebuild, b.restart, b.restart} {
			b.send(bob, tells)
			b.pass(40 * time.Minute)
			then()
			b.wantBlocks(Block{alice, &carol}, Block{Sender: carol})
		}
		equal(t, "block events left in the log", len(b.eventsOf(BlockEvent)), 0)

		b.pass(2 * time.Hour)
		end := b.Stats().End
		b.pass(2 * time.Hour)
		equal(t, "the end of an idle log", b.Stats().End, end)
		b.unblock(b.Blocks()...)
		for range 2 {
			b.restart()
			b.pass(2 * time.Hour)
			b.wantBlocks()
		}
		b.block(Block{Sender: bob})
		b.restart()
		b.wantBlocks(Block{Sender: bob})
	}
}

func TestDamageToOneRecordCostsNoBlock(t *testing.T) {
	for damaged, events := 0, 1; damaged < events; damaged++ {
		b := openStill(t, Options{})
		b.block(Block{Sender: alice}, Block{Sender: bob})
		b.pass(time.Second) // This carries the list to a new segment, and trims the first.
		b.block(Block{Sender: carol})
		b.unblock(Block{Sender: bob})
		logged := b.eventsOf(BlockEvent, UnblockEvent, BlockListEvent)
		events = len(logged)
		b.rot(logged[damaged].Offset)
		b.wantBlocks(Block{Sender: alice}, Block{Sender: carol})

		b.pass(time.Second)
		equal(t, "a copy is still missing", b.projection.blocks.worn, false)
		b.restart()
		b.wantBlocks(Block{Sender: alice}, Block{Sender: carol})
	}
}

func TestEarlierListStandsInWhenBothCopiesAreDamaged(t *testing.T) {
	b := openStill(t, Options{})
	b.block(Block{Sender: bob})
	b.send(bob, blockWindow/len(newRecord(alice)))
	b.block(Block{Sender: carol})
	lists := b.eventsOf(BlockListEvent)
	equal(t, "lists and repeated changes", len(lists), 6)
	b.restart()
	b.wantBlocks(Block{Sender: bob}, Block{Sender: carol})
	b.rot(lists[3].Offset, lists[4].Offset)
	b.wantBlocks(Block{Sender: bob}, Block{Sender: carol})
}

func TestBlockListHasALimitAndNoBatchOfItIsLarge(t *testing.T) {
	b := openStill(t, Options{})
	full := make([]Block, MaxBlocks)
	for i := range full {
		full[i] = Block{qmail.Mailbox{Serial: qmail.Serial(100 + i)}, &bob}
	}
	b.block(full[1:]...)
	if _, err := b.Block(full[0], Block{Sender: alice}); !errors.Is(err, ErrTooManyBlocks) {
		t.Fatalf("past the limit: %v", err)
	}
	equal(t, "blocks added", b.block(full...), 1)
	for range 6 {
		for _, change := range []func(...Block) int{b.unblock, b.block} {
			before := b.Stats().End
			if change(full...); b.Stats().End-before > 512<<10 {
				t.Fatalf("a batch of %d bytes", b.Stats().End-before)
			}
		}
		b.restart()
		b.wantBlocks(full...)
	}
}
