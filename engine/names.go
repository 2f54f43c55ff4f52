package engine

import (
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/engine/internal/projection"
)

// This file has the names that the engine's parts define and its callers need. The part's own
// documentation describes each field.

// Errors to test for with errors.Is.
var (
	ErrNoStore = datadir.ErrNoStore
	ErrLocked  = datadir.ErrLocked
	ErrClosed  = projection.ErrClosed
	ErrBusy    = commit.ErrBusy
	ErrDisk    = datadir.ErrDisk

	ErrTooManyBlocks = commit.ErrTooManyBlocks
	// ErrInterrupted ends a read of the whole index that had to give way to mending it. Repeat the call.
	ErrInterrupted = projection.ErrInterrupted
	// ErrCluster says that a request is worth another try, on any node. A write that got it may still take effect.
	ErrCluster = commit.ErrCluster
	// ErrKeysChanged wraps ErrCluster. The write was not decided: check its request again, and submit it again.
	ErrKeysChanged = commit.ErrKeysChanged

	// ErrBehind says that a cluster's member is stopped or out of touch, so that others may have later events.
	ErrBehind = event.ErrBehind

	// A feed's.
	ErrTrimmed      = event.ErrTrimmed
	ErrOtherHistory = event.ErrOtherHistory
)

// Writes.
type (
	// Publication is a Tell's Record on its way To 1 to 255 recipients.
	Publication = commit.Publication
	// Acknowledgement says that one Device of a Mailbox has stored 1 to 1,024 Tells.
	Acknowledgement = commit.Acknowledgement
	// Write is either of those, with its results, for Submit.
	Write = commit.Write
	// Outcome is what a publication did for one recipient.
	Outcome = commit.Outcome
	// KeyGeneration grows with each change of a cluster's keys.
	KeyGeneration = commit.KeyGeneration
	// CommitStats describe one durable batch of writes.
	CommitStats = commit.Stats
)

// The outcomes. Delivered, Edited and Repeated put the Tell at the end of the mailbox's order and
// restart its retention, except that a Repeated import changes nothing.
const (
	Delivered   = commit.Delivered   // A new GUID, at version 1.
	Edited      = commit.Edited      // Other bytes under a held GUID: the next version, which no device has acked.
	Repeated    = commit.Repeated    // The bytes that were held: the same version, with its acks.
	OtherSender = commit.OtherSender // Skipped: the GUID is held from another sender.
	AtQuota     = commit.AtQuota     // Not delivered: the mailbox is full, and nothing is evicted.
	Superseded  = commit.Superseded  // An import skipped: the held Tell is newer than its file.
	Blocked     = commit.Blocked     // Skipped: the operator has blocked the sender.
	OverShare   = commit.OverShare   // Not delivered: the mailbox is half full, and holds a hundredth of its quota from this sender.
)

// The log and its feed.
type (
	// Offset says where an event is in the log. Offsets only grow, and have gaps.
	Offset = event.Offset
	// Position names one event of one history, so that a feed can resume just after it.
	Position = event.Position
	// Feed says which of the log's events to visit.
	Feed = event.Feed
	// Event is one record of the log.
	Event = event.Event
	// EventKind says what an Event is.
	EventKind = event.Kind
	// Delivery is one recipient of a publication event.
	Delivery = event.Delivery
	// AckedTell is one entry of an ack event.
	AckedTell = event.AckedTell
	// PurgedTell is one entry of a purge event.
	PurgedTell = event.PurgedTell
	// Damage is a span of the log that should hold events and does not.
	Damage = event.Damage
)

// The kinds of event.
const (
	PublicationEvent = event.Publication
	AckEvent         = event.Ack
	RetirementEvent  = event.Retirement
	ClockEvent       = event.Clock
	ExpiryEvent      = event.Expiry
	ResetEvent       = event.Reset
	RetentionEvent   = event.RetentionChange
	PurgeEvent       = event.Purge
	BlockEvent       = event.Blocking
	UnblockEvent     = event.Unblocking
	BlockListEvent   = event.BlocksRestated
)

// The operator's calls.
type (
	// Block keeps a sender's Tells from one recipient or from all.
	Block = event.Block
	// MailboxCount is how many Tells a mailbox holds.
	MailboxCount = projection.MailboxCount
	// Verification is what Verify found.
	Verification = projection.Verification
	// File is one file of a copy of the store.
	File = datadir.File
	// ClusterStats is what a journal that other nodes share says of them.
	ClusterStats = commit.ClusterStats
)

// MaxBlocks is the most blocks that a store can have.
const MaxBlocks = commit.MaxBlocks

// Clock is the engine's source of time, for a simulation to replace.
type Clock = commit.Clock
