package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/beacon/beacon/qmail"
)

// Unpurge selects purged Tells of one mailbox or of all. A Tell must pass every filter that is set.
type Unpurge struct {
	Mailbox      qmail.Mailbox
	AllMailboxes bool           // In place of Mailbox. It needs Sender, GUID or PurgedSince.
	Sender       *qmail.Mailbox // This sender's Tells come back even if it is blocked.
	GUID         *qmail.GUID
	Before       time.Time // Compared with the wall clock of the publication that was purged.
	// A Tell's last purge must be from PurgedSince on, and before PurgedUntil, by the wall clock.
	PurgedSince, PurgedUntil time.Time
	// Preview finds the Tells and brings none back.
	Preview bool
	// OnProgress is as that of a Purge.
	OnProgress func(done, total int64) `json:"-"`
}

// Check refuses an unpurge that Engine.Unpurge would not begin.
func (u *Unpurge) Check() error {
	if u.AllMailboxes && u.Sender == nil && u.GUID == nil && u.PurgedSince.IsZero() {
		return fmt.Errorf("%w: name the sender, the GUID or the time of the purge", ErrNeedsFilter)
	}
	return nil
}

func (u *Unpurge) selects(publication *Event) bool {
	if u.Sender != nil && *u.Sender != publication.Record.Sender() {
		return false
	}
	return u.Before.IsZero() || publication.Time.Before(u.Before)
}

// UnpurgeResult counts the selected Tells, once for each mailbox, by what became of them or would.
type UnpurgeResult struct {
	Tells     int `json:"tells"`     // Brought back.
	Mailboxes int `json:"mailboxes"` // That get a Tell back.
	Held      int `json:"held"`      // The mailbox holds the GUID again, and keeps what it has.
	Blocked   int `json:"blocked"`
	AtQuota   int `json:"at_quota"`

	// These have no record for Sender and Before to judge, so they are counted whoever sent them.
	Expired    int `json:"expired"` // The purge is within the retention, and the Tell is not.
	Unreadable int `json:"unreadable"`

	// The earliest and the latest purge of the Tells that are brought back. They are zero if there are none.
	FirstPurge time.Time `json:"first_purge,omitzero"`
	LastPurge  time.Time `json:"last_purge,omitzero"`
}

// Unpurge brings purged Tells back from the log, to the mailboxes that lost them. Each is published again
// with its record and version: it goes behind all later mail, so every cursor finds it and parked polls wake.
// No device has acked it, and its retention starts anew. A mailbox gets its Tells in their old order, until it
// is at its quota. Of a GUID that was purged more than once, only the last comes back.
//
// It sees every purge that any node made before the call. It reads the log from the oldest Tell on, or from
// about PurgedSince, in bounded memory.
//
// visit, unless it is nil, gets each Tell before it comes back, with the offset and the time of the
// publication that was purged, and with no cursor. However slow it is, it holds up no request. A large unpurge is
// many small commits, so after an error some of the Tells may be back: repeat it, and those count as Held.
func (e *Engine) Unpurge(ctx context.Context, u Unpurge, visit func(*HeldTell) error) (UnpurgeResult, error) {
	return e.unpurge(ctx, u, purgedPerPage, visit)
}

func (e *Engine) unpurge(ctx context.Context, u Unpurge, perPage int, visit func(*HeldTell) error) (UnpurgeResult, error) {
	if err := u.Check(); err != nil {
		return UnpurgeResult{}, err
	}
	job := unpurgeJob{
		parts:        e.parts,
		unpurge:      u,
		visit:        visit,
		progress:     progressMeter{report: u.OnProgress},
		publications: purgedPublications{log: e.parts.Log},
	}
	err := e.calls.runLong(ctx, func(ctx context.Context) error {
		end, err := e.settledEnd()
		if err != nil {
			return err
		}
		return job.run(ctx, newPurgeSearch(e.parts, &u, end, perPage, &job.progress))
	})
	return job.result, err
}
