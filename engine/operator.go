package engine

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/qmail"
)

// change has the deciding node make a change, and returns what that counts once it is visible here.
func (e *Engine) change(change commit.Change) (int, error) {
	if err := e.calls.enter(); err != nil {
		return 0, err
	}
	defer e.calls.leave()
	return e.parts.Journal.RouteChange(change)
}

// Retire forgets a device's acks in one mailbox, so that its id can go to another device. It
// returns how many there were.
func (e *Engine) Retire(m qmail.Mailbox, d qmail.Device) (int, error) {
	return e.change(commit.Retirement{Mailbox: m, Device: d})
}

// Block adds all the blocks or none, and returns how many of them are new once they are on disk.
func (e *Engine) Block(blocks ...Block) (added int, err error) {
	return e.change(commit.Blocking(event.DistinctBlocks(blocks)))
}

// Unblock removes blocks, and returns how many of them there were. A block for every recipient and
// one for a single recipient are two entries, and neither removes the other.
func (e *Engine) Unblock(blocks ...Block) (removed int, err error) {
	return e.change(commit.Unblocking(event.DistinctBlocks(blocks)))
}

// Blocks lists the blocks in order of sender, and then of recipient.
func (e *Engine) Blocks() []Block { return e.parts.Projection.Blocks() }

// purgedAtOnce bounds a purge event, and so how long other writes wait for one.
const purgedAtOnce = 256

// Purge selects Tells of one mailbox. A Tell must pass every filter that is set.
type Purge struct {
	Mailbox qmail.Mailbox
	Sender  *qmail.Mailbox
	GUID    *qmail.GUID
	Before  time.Time // Compared with the wall clock of its latest publication.
	// Preview finds the Tells and removes nothing.
	Preview bool
}

func (p *Purge) selects(t *HeldTell) bool {
	hasFilter := p.Sender != nil || p.GUID != nil || !p.Before.IsZero()
	switch {
	case t.Record == nil: // No filter can judge a damaged Tell.
		return !hasFilter
	case p.Sender != nil && *p.Sender != t.Record.Sender():
		return false
	case p.GUID != nil && *p.GUID != t.Record.GUID():
		return false
	default:
		return p.Before.IsZero() || t.Published.Before(p.Before)
	}
}

// PurgeResult counts a mailbox's Tells.
type PurgeResult struct {
	Tells      int `json:"tells"` // Removed, or in a preview to be removed.
	Kept       int `json:"kept"`
	Unreadable int `json:"unreadable"` // Those of Kept that are damaged, so that no filter can judge them.
}

// Purge removes Tells from a mailbox, with their acks. That frees their quota and their GUIDs.
// Cursors stay valid, other recipients keep the same Tells, and the bytes stay in the log until they
// expire. It sees every Tell that any node accepted before the call, and later ones stay.
//
// visit, unless it is nil, gets each selected Tell before it goes. A large purge is many small
// commits, so after an error some of the Tells may be gone: repeat it.
func (e *Engine) Purge(ctx context.Context, p Purge, visit func(*HeldTell) error) (PurgeResult, error) {
	job := purgeJob{engine: e, purge: p, visit: visit}
	err := e.calls.runLong(ctx, func(ctx context.Context) error {
		if err := job.begin(); err != nil {
			return err
		}
		err := e.inspect(ctx, p.Mailbox, job.consider)
		if err != nil && !errors.Is(err, errLaterTell) {
			return err
		}
		return job.removeSelected()
	})
	return job.result, err
}

var errLaterTell = errors.New("the Tell came after the purge began")

type purgeJob struct {
	engine *Engine
	purge  Purge
	visit  func(*HeldTell) error
	began  Offset
	result PurgeResult

	// What is selected and not removed yet.
	selected    int
	readable    []PurgedTell
	lastDamaged Offset
}

// begin fixes which Tells count. A standby selects them from its own index, which must lack none.
func (j *purgeJob) begin() error {
	parts := j.engine.parts
	if err := parts.Journal.Barrier(); err != nil {
		return err
	}
	j.began = parts.Log.End()
	return parts.Journal.CheckFresh()
}

func (j *purgeJob) consider(t *HeldTell) error {
	if t.Offset >= j.began {
		return errLaterTell
	}
	if !j.purge.selects(t) {
		j.result.Kept++
		if t.Record == nil {
			j.result.Unreadable++
		}
		return nil
	}
	if j.visit != nil {
		if err := j.visit(t); err != nil {
			return err
		}
	}
	j.selected++
	if t.Record == nil {
		j.lastDamaged = t.Offset
	} else {
		j.readable = append(j.readable, PurgedTell{GUID: t.Record.GUID(), Publication: t.Offset})
	}
	if j.selected < purgedAtOnce {
		return nil
	}
	return j.removeSelected()
}

func (j *purgeJob) removeSelected() error {
	removed := j.selected
	if !j.purge.Preview && j.selected > 0 {
		var err error
		removed, err = j.engine.parts.Journal.RouteChange(commit.Purge{
			Mailbox:   j.purge.Mailbox,
			Tells:     j.readable,
			UpTo:      j.lastDamaged,
			Continues: j.result.Tells > 0,
		})
		if err != nil {
			return err
		}
	}
	j.result.Tells += removed
	j.selected = 0
	j.readable = j.readable[:0]
	j.lastDamaged = 0
	return nil
}
