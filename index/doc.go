// Package index is the log's projection in Pebble: each mailbox's Tells in the order of their offsets,
// the Tell that each GUID names, and the acks of each device. It is disposable, and whoever opens it
// replays the log from its Checkpoint.
//
// # The way of a change
//
//	Batch --(Apply)--> the open run --(when full)--> sealed runs --(the worker)--> Pebble
//
// A change is a row. Apply adds rows to a run, which is in memory. A worker sorts each sealed run
// and hands it to Pebble as finished tables, together with its checkpoint. So Pebble's write path and
// write-ahead log are never used, and Apply never waits for Pebble. There a mailbox is a head, and
// chunks of up to 128 Tells. A read takes the head and applies the runs' rows to it.
//
// Each mechanism has an account of its invariants at the top of its file:
//
//	run.go      runs, checkpoints and pacing       cache.go    the cache of mailboxes
//	worker.go   the worker and the views           heads.go    the copy of all short heads
//	mailbox.go  a mailbox's head and chunks        senders.go  each sender's Tells in a mailbox
//	rewrite.go  how a run enters the heads         filter.go   the GUIDs that no mailbox has
//	read.go     reading one mailbox                tally.go    the mailboxes that have room
//	sweep.go    removing expired Tells             census.go   the number of all Tells
//
// # Goroutines
//
//   - The writer is whoever calls Apply, Lookup or Close, and the caller lets in one at a time. It
//     alone uses the filters and lastGUID, which have no lock.
//   - The worker is the index's own goroutine. It alone changes Pebble and the copy of the heads.
//   - Readers are the callers of every other method. Any number may run at once, until Close.
//
// # Locks
//
// They are taken in this order.
//
//	senderCounts.mu   one mailbox's counts, for a whole question
//	cachedMailbox.mu  one cached mailbox, for a whole read; nobody blocks on it
//	Index.mu          the runs, the view, and all else that must be of one moment with them
//
// Only the first two are held during I/O. The locks of mailboxCache, senderCache and lsm.View come
// last, and are held for a moment.
package index
