package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/projection"
	"github.com/beacon/beacon/qmail"
)

// purgedAtOnce bounds the Tells of a commit, and so how long other writes wait for one.
const purgedAtOnce = 256

// ErrNeedsFilter is wrapped by the refusal of a purge or an unpurge of all mailboxes that is too broad.
var ErrNeedsFilter = errors.New("a change to all mailboxes needs a filter")

// Purge selects Tells of one mailbox, or one sender's Tells in all. A Tell must pass every filter that is set.
type Purge struct {
	Mailbox      qmail.Mailbox
	AllMailboxes bool // In place of Mailbox. It needs Sender.
	Sender       *qmail.Mailbox
	GUID         *qmail.GUID
	Before       time.Time // Compared with the wall clock of its latest publication.
	// Preview finds the Tells and removes nothing.
	Preview bool
	// OnProgress, if set, is told how many thousandths of the work are done. It is called on the caller's
	// goroutine, and with done equal to total only once the purge has succeeded.
	OnProgress func(done, total int64) `json:"-"`
}

// Check refuses a purge that Engine.Purge would not begin.
func (p *Purge) Check() error {
	if p.AllMailboxes && p.Sender == nil {
		return fmt.Errorf("%w: name the sender", ErrNeedsFilter)
	}
	return nil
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

// PurgeResult counts Tells. With AllMailboxes it counts only the sender's, so Kept is those that the other
// filters spare.
type PurgeResult struct {
	Tells      int `json:"tells"`     // Removed, or in a preview to be removed.
	Mailboxes  int `json:"mailboxes"` // That lose a Tell.
	Kept       int `json:"kept"`
	Unreadable int `json:"unreadable"` // Those of Kept that are damaged, so that no filter can judge them.
}

// Purge removes Tells from a mailbox, or from all, with their acks. That frees their quota and their GUIDs.
// Cursors stay valid, other recipients keep the same Tells, and the bytes stay in the log until they
// expire, so that Unpurge can bring them back. It sees every Tell that any node accepted before the call,
// and later ones stay.
//
// visit, unless it is nil, gets each selected Tell before it goes, mailbox by mailbox. However slow it is, it
// holds up no request. A large purge is many small commits, so after an error some of the Tells may be
// gone: repeat it. With AllMailboxes it reads the whole index, and may fail with ErrInterrupted.
func (e *Engine) Purge(ctx context.Context, p Purge, visit func(*HeldTell) error) (PurgeResult, error) {
	if err := p.Check(); err != nil {
		return PurgeResult{}, err
	}
	job := purgeJob{
		engine:     e,
		purge:      p,
		visit:      visit,
		inspection: inspection{engine: e},
		progress:   progressMeter{report: p.OnProgress},
	}
	err := e.calls.runLong(ctx, job.run)
	return job.result, err
}

var errLaterTell = errors.New("the Tell came after the purge began")

type purgeJob struct {
	engine     *Engine
	purge      Purge
	visit      func(*HeldTell) error
	inspection inspection
	progress   progressMeter
	began      Offset // Tells from here on stay.

	result     PurgeResult
	lastLoser  qmail.Mailbox // The latest mailbox that the result counts.
	pending    commit.Purges // What is selected and not removed yet, by mailbox.
	pendingLen int           // Its Tells.
}

func (j *purgeJob) run(ctx context.Context) (err error) {
	j.began, err = j.engine.settledEnd() // A standby selects the Tells from its own index, which must lack none.
	if err != nil {
		return err
	}
	if j.purge.AllMailboxes {
		err = j.searchAllMailboxes(ctx)
	} else {
		err = j.searchOneMailbox(ctx)
	}
	if err != nil {
		return err
	}
	if err := j.removePending(ctx); err != nil {
		return err
	}
	j.progress.finish()
	return nil
}

func (j *purgeJob) searchOneMailbox(ctx context.Context) error {
	var passed, total int
	err := j.engine.parts.Projection.Read(func(r projection.Reader) (err error) {
		total, err = r.Count(j.purge.Mailbox)
		return err
	})
	if err != nil {
		return err
	}
	return j.search(ctx, j.purge.Mailbox, func() {
		passed++
		j.progress.advance(wholeJob, int64(passed), int64(total))
	})
}

// searchAllMailboxes reads only the sender's records, since the index names each Tell's sender.
func (j *purgeJob) searchAllMailboxes(ctx context.Context) error {
	parts := j.engine.parts
	j.inspection.onlyFrom = j.purge.Sender
	total := parts.Projection.Stats(parts.Clock.Now()).Tells
	var passed int64
	return parts.Projection.SearchSender(ctx, *j.purge.Sender, func(m projection.SearchedMailbox) error {
		j.progress.advance(wholeJob, passed, total)
		passed += int64(m.Tells)
		if !m.Found {
			return nil
		}
		return j.search(ctx, m.Mailbox, func() {})
	})
}

// search goes through one mailbox, and calls onTell for each Tell that it judges.
func (j *purgeJob) search(ctx context.Context, m qmail.Mailbox, onTell func()) error {
	err := j.inspection.run(ctx, m, func(t *HeldTell) error {
		if t.Offset >= j.began {
			return errLaterTell
		}
		onTell()
		return j.consider(ctx, t)
	})
	if errors.Is(err, errLaterTell) {
		return nil
	}
	return err
}

func (j *purgeJob) consider(ctx context.Context, t *HeldTell) error {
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
	if j.purge.Preview {
		j.countRemoved(t.Mailbox, 1)
		return nil
	}
	j.addPending(t)
	j.prepare(t)
	if j.pendingLen < purgedAtOnce {
		return nil
	}
	return j.removePending(ctx)
}

func (j *purgeJob) addPending(t *HeldTell) {
	if len(j.pending) == 0 || j.pending[len(j.pending)-1].Mailbox != t.Mailbox {
		j.pending = append(j.pending, commit.Purge{Mailbox: t.Mailbox, Continues: j.isCounted(t.Mailbox)})
	}
	part := &j.pending[len(j.pending)-1]
	if t.Record == nil {
		part.UpTo = t.Offset
	} else {
		part.Tells = append(part.Tells, PurgedTell{GUID: t.Record.GUID(), Publication: t.Offset})
	}
	j.pendingLen++
}

// prepare does the look-up that the commit will repeat, so that the other writes do not wait for its files.
func (j *purgeJob) prepare(t *HeldTell) {
	if t.Record == nil {
		return
	}
	// The commit meets an error of this read again, and reports it.
	_ = j.engine.parts.Projection.Read(func(r projection.Reader) error {
		_, err := r.Find(t.Mailbox, t.Record.GUID())
		return err
	})
}

func (j *purgeJob) removePending(ctx context.Context) error {
	for len(j.pending) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		removed, err := j.commitSome()
		if err != nil {
			return err
		}
		for i, tells := range removed {
			j.countRemoved(j.pending[i].Mailbox, tells)
		}
		j.pending = j.pending[len(removed):]
	}
	j.pendingLen = 0
	return nil
}

// commitSome has the first pending purges decided, and returns how many Tells each of those removed.
func (j *purgeJob) commitSome() ([]int, error) {
	journal := j.engine.parts.Journal
	if len(j.pending) == 1 { // An active node of an older version takes this form too.
		result, err := journal.RouteChange(j.pending[0])
		return []int{result.Count}, err
	}
	result, err := journal.RouteChange(j.pending)
	return result.Removed, err
}

func (j *purgeJob) countRemoved(m qmail.Mailbox, tells int) {
	if tells > 0 && !j.isCounted(m) {
		j.result.Mailboxes++
		j.lastLoser = m
	}
	j.result.Tells += tells
}

// isCounted reports whether the mailbox at hand has lost a Tell already.
func (j *purgeJob) isCounted(m qmail.Mailbox) bool { return j.result.Mailboxes > 0 && j.lastLoser == m }
