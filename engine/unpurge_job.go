package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/projection"
	"github.com/beacon/beacon/qmail"
)

// A commit of an unpurge ends at either bound, so that other writes wait little for it, and so that it
// fits a request to the active node.
const (
	unpurgedAtOnce      = 256
	unpurgedBytesAtOnce = 256 << 10
)

// The phases of an unpurge.
var (
	searchingLog = progressPhase{0, progressSteps / 2}
	bringingBack = progressPhase{progressSteps / 2, progressSteps}
)

// unpurgeJob judges each purged Tell by this node's index, which is all that a preview does. The node that
// decides judges again those that pass, since the mailboxes may change meanwhile.
type unpurgeJob struct {
	parts        *commit.Parts
	unpurge      Unpurge
	visit        func(*HeldTell) error
	progress     progressMeter
	publications purgedPublications
	blocks       *event.BlockList

	result    UnpurgeResult
	mailboxes map[qmail.Mailbox]refill // Those of the page at hand.
	pending   returningTells
}

// refill is what an unpurge knows of a mailbox that it has Tells for.
type refill struct {
	room    int  // For more Tells, once those that passed are back.
	counted bool // In the result.
}

func (j *unpurgeJob) run(ctx context.Context, search *purgeSearch) error {
	j.blocks = j.parts.Projection.Blocks()
	j.mailboxes = map[qmail.Mailbox]refill{}
	var judged int64
	for !search.finished {
		page, err := search.nextPage(ctx)
		if err != nil {
			return err
		}
		for _, tell := range page {
			if err := j.consider(ctx, tell); err != nil {
				return err
			}
			judged++
			j.progress.advance(bringingBack, judged, search.total)
		}
		if err := j.commitPending(ctx); err != nil {
			return err
		}
		j.forgetMailboxesBut(search.after.mailbox)
	}
	j.progress.finish()
	return nil
}

// forgetMailboxesBut bounds the memory. Only a page's last mailbox can have Tells in the next.
func (j *unpurgeJob) forgetMailboxesBut(last qmail.Mailbox) {
	kept, known := j.mailboxes[last]
	clear(j.mailboxes)
	if known {
		j.mailboxes[last] = kept
	}
}

func (j *unpurgeJob) consider(ctx context.Context, tell purgedDelivery) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	publication, err := j.publications.read(tell.publication, j.parts.Projection.Horizon())
	if err != nil {
		return err
	}
	if publication == nil {
		return j.countLost(tell)
	}
	if !j.unpurge.selects(publication) {
		return nil
	}
	outcome, err := j.judge(tell, publication.Record)
	if err != nil {
		return err
	}
	if outcome != Delivered {
		j.count(tell, outcome)
		return nil
	}
	return j.bringBack(ctx, tell, publication)
}

// countLost counts a Tell whose publication is gone.
func (j *unpurgeJob) countLost(tell purgedDelivery) error {
	held, err := j.isHeld(tell)
	switch {
	case err != nil:
		return err
	case held:
		j.result.Held++
	case tell.publication < j.parts.Projection.Horizon():
		j.result.Expired++
	default:
		j.result.Unreadable++
	}
	return nil
}

// judge foresees the outcome of a commit.Unpurge, and takes up the room of a Tell that passes.
func (j *unpurgeJob) judge(tell purgedDelivery, record qmail.Record) (Outcome, error) {
	held, err := j.isHeld(tell)
	if err != nil {
		return 0, err
	}
	if held {
		return Superseded, nil
	}
	if j.unpurge.Sender == nil && j.blocks.Stops(record, tell.mailbox) {
		return Blocked, nil
	}
	mailbox, known := j.mailboxes[tell.mailbox]
	if !known {
		mailbox.room, err = j.roomIn(tell.mailbox)
		if err != nil {
			return 0, err
		}
	}
	outcome := AtQuota
	if mailbox.room > 0 {
		outcome = Delivered
		mailbox.room--
	}
	j.mailboxes[tell.mailbox] = mailbox
	return outcome, nil
}

func (j *unpurgeJob) isHeld(tell purgedDelivery) (held bool, err error) {
	err = j.parts.Projection.Read(func(r projection.Reader) error {
		found, err := r.Find(tell.mailbox, tell.guid)
		held = found.Exists()
		return err
	})
	return held, err
}

func (j *unpurgeJob) roomIn(m qmail.Mailbox) (room int, err error) {
	err = j.parts.Projection.Read(func(r projection.Reader) error {
		held, err := r.Count(m)
		room = j.parts.Config.MaxTellsPerMailbox - held
		return err
	})
	return room, err
}

func (j *unpurgeJob) bringBack(ctx context.Context, tell purgedDelivery, publication *Event) error {
	at := slices.IndexFunc(publication.Deliveries, func(d Delivery) bool { return d.Mailbox == tell.mailbox })
	if at < 0 {
		return fmt.Errorf("a purge of mailbox %s names log offset %d, which is not its Tell", tell.mailbox, tell.publication)
	}
	version := publication.Deliveries[at].Version
	if j.visit != nil {
		err := j.visit(&HeldTell{
			Mailbox:   tell.mailbox,
			Offset:    tell.publication,
			Version:   version,
			Published: publication.Time,
			Age:       max(0, j.parts.Clock.Now()-publication.Running),
			Record:    publication.Record,
		})
		if err != nil {
			return err
		}
	}
	if j.unpurge.Preview {
		j.count(tell, Delivered)
		return nil
	}
	j.pending.add(tell, publication, version)
	if !j.pending.full() {
		return nil
	}
	return j.commitPending(ctx)
}

func (j *unpurgeJob) commitPending(ctx context.Context) error {
	if len(j.pending.tells) == 0 {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	result, err := j.parts.Journal.RouteChange(commit.Unpurge{Tells: j.pending.tells, DespiteBlocks: j.unpurge.Sender != nil})
	if err != nil {
		return err
	}
	for i, outcome := range result.Outcomes {
		j.count(j.pending.deliveries[i], outcome)
	}
	j.pending = returningTells{}
	return nil
}

func (j *unpurgeJob) count(tell purgedDelivery, outcome Outcome) {
	switch outcome {
	case Delivered:
		j.countReturned(tell)
	case Blocked:
		j.result.Blocked++
	case AtQuota:
		j.result.AtQuota++
	default:
		j.result.Held++
	}
}

func (j *unpurgeJob) countReturned(tell purgedDelivery) {
	result := &j.result
	purged := time.UnixMilli(tell.purgedAtMilli)
	if result.Tells == 0 || purged.Before(result.FirstPurge) {
		result.FirstPurge = purged
	}
	if result.Tells == 0 || purged.After(result.LastPurge) {
		result.LastPurge = purged
	}
	result.Tells++

	mailbox := j.mailboxes[tell.mailbox]
	if !mailbox.counted {
		result.Mailboxes++
		mailbox.counted = true
		j.mailboxes[tell.mailbox] = mailbox
	}
}

// returningTells collects the next commit. Deliveries of one publication share its record, as they did before.
type returningTells struct {
	tells      []commit.ReturningTell
	deliveries []purgedDelivery // One for each recipient of those.
	bytes      int              // Of the records.
}

func (r *returningTells) add(tell purgedDelivery, publication *Event, version qmail.Version) {
	sharesRecord := len(r.deliveries) > 0 && r.deliveries[len(r.deliveries)-1].publication == tell.publication
	if !sharesRecord {
		r.tells = append(r.tells, commit.ReturningTell{Record: slices.Clone(publication.Record), FileTime: publication.FileTime})
		r.bytes += len(publication.Record)
	}
	last := &r.tells[len(r.tells)-1]
	last.To = append(last.To, commit.Recipient{Mailbox: tell.mailbox, Version: version})
	r.deliveries = append(r.deliveries, tell)
}

func (r *returningTells) full() bool {
	return len(r.deliveries) >= unpurgedAtOnce || r.bytes >= unpurgedBytesAtOnce
}
