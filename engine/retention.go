package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/index"
)

// The retention is a setting in the log, so every start and every node of a cluster has the same.
// SetRetention changes it either way. Options.Retention is considered once for each Open, and never
// costs a Tell: it lengthens the retention, and shortens only that of a store which has never been
// given one and holds no Tell.

// Retention is the running time for which Tells are kept after their latest publication.
func (e *Engine) Retention() time.Duration { return e.retention.current() }

// SetRetention changes the retention, and returns once that is on disk. Tells that are older than the
// new one expire, and only a backup brings them back: PreviewRetention counts them. It works on a
// full disk, and on any member of a cluster.
func (e *Engine) SetRetention(to time.Duration) error {
	if to <= 0 {
		return errors.New("the retention must be more than 0")
	}
	if e.opts.ReadOnly {
		return errReadOnly
	}
	if err := e.calls.enter(); err != nil {
		return err
	}
	defer e.calls.leave()
	if err := e.retention.set(to); err != nil {
		return err
	}
	e.upkeep.reapSoon()
	return nil
}

// RetentionPreview is what a retention would do to the Tells that are held now.
type RetentionPreview struct {
	Expiring  int64 `json:"tells"`     // One for each recipient.
	Mailboxes int64 `json:"mailboxes"` // Those that would lose a Tell.
	Kept      int64 `json:"kept"`
}

// PreviewRetention changes nothing. It reads the whole index, without holding up any request.
func (e *Engine) PreviewRetention(ctx context.Context, to time.Duration) (preview RetentionPreview, err error) {
	if err := e.calls.enter(); err != nil {
		return preview, err
	}
	defer e.calls.leave()
	horizon, err := e.upkeep.findHorizon(to, func(time.Duration) {})
	if err != nil {
		return preview, err
	}
	err = e.projection.withSnapshot(func(s *index.Snapshot) error {
		return s.CountAround(index.Offset(horizon), func(before, from int) error {
			if before > 0 {
				preview.Mailboxes++
			}
			preview.Expiring += int64(before)
			preview.Kept += int64(from)
			return e.calls.stopped(ctx)
		})
	})
	return preview, err
}

// loggedRetention is what the log says of the retention.
type loggedRetention struct {
	value time.Duration // Zero if the store has never been given one.
	// tentative marks a value below DefaultRetention in the form that format 2 began with. A single
	// beacon kept to such a value only while each start repeated it, and else to DefaultRetention.
	tentative bool
}

// retentionRequest asks for a retention.
type retentionRequest struct {
	to       time.Duration
	byOption bool // It comes from Options.Retention.
}

// retention is the part that knows the retention in force, and changes it.
type retention struct {
	opts       *Options
	space      *space
	projection *projection
	decider    *decider
	member     *member // Nil for a single beacon.
	inCluster  bool    // The store is a member's, even if it is open without its cluster.

	changing turn         // Held while a change is made, so that the option cannot undo a later one.
	option   atomic.Int64 // Options.Retention until it has been logged or turned down, and then zero.
}

func newRetention(e *Engine) *retention {
	r := &retention{opts: e.opts, space: e.space, projection: e.projection, decider: e.decider, changing: make(turn, 1)}
	r.inCluster = e.opts.Journal != nil || e.dir.membership().Journal != ""
	r.option.Store(int64(e.opts.Retention))
	return r
}

// current honours a longer option that the disk or the cluster has not taken yet.
func (r *retention) current() time.Duration {
	logged := r.projection.view.Load().retention
	return max(r.inForce(logged), time.Duration(r.option.Load()))
}

func (r *retention) inForce(logged loggedRetention) time.Duration {
	if logged.value == 0 || r.isTentative(logged) {
		return DefaultRetention
	}
	return logged.value
}

// isTentative is false in a cluster, which has always logged the retention that it kept to.
func (r *retention) isTentative(logged loggedRetention) bool { return logged.tentative && !r.inCluster }

// changes reports whether a request is to be logged.
func (r *retention) changes(request retentionRequest, logged loggedRetention, holdsTells bool) bool {
	switch {
	case !request.byOption:
		return true
	case request.to == logged.value:
		return r.isTentative(logged)
	case logged.value == 0 && !holdsTells:
		return true
	}
	return request.to >= r.inForce(logged)
}

func (r *retention) set(to time.Duration) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := r.change(retentionRequest{to: to}); err != nil {
		return err
	}
	r.option.Store(0)
	return nil
}

// applyOption logs Options.Retention, or warns that it cannot hold. After an error, call it again.
func (r *retention) applyOption() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	option := time.Duration(r.option.Load())
	if option == 0 {
		return nil
	}
	request := retentionRequest{to: option, byOption: true}
	if r.changes(request, r.projection.view.Load().retention, r.projection.holdsTells.Load()) {
		if err := r.change(request); err != nil {
			return err
		}
	}
	r.option.Store(0)
	if kept := r.current(); kept > option {
		r.opts.Logger.Warn("--retention is shorter than the store's, which stays; to shorten it, run beacon retention set",
			"retention", kept, "flag", option)
	}
	return nil
}

// confirm logs the default in place of a tentative value that this start has not repeated. No later
// start can then bring that value back, and no cluster can take it for the one in force.
func (r *retention) confirm() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if !r.isTentative(r.projection.view.Load().retention) {
		return nil
	}
	return r.commit(retentionRequest{to: DefaultRetention, byOption: true})
}

func (r *retention) change(request retentionRequest) error {
	if r.member != nil {
		return r.member.changeRetention(request)
	}
	return r.commit(request)
}

// commit spends the ballast on a shorter retention, since that is how a full disk is freed.
func (r *retention) commit(request retentionRequest) error {
	decide := func(b *batch) error { return r.decide(b, request) }
	err := r.decider.commit(decide)
	if isNoSpace(err) && request.to < r.current() && r.space.releaseBallast() {
		err = r.decider.commit(decide)
	}
	return err
}

func (r *retention) decide(b *batch, request retentionRequest) error {
	if !r.changes(request, b.state.retention, b.state.holdsTells()) {
		return nil
	}
	after := b.state
	after.retention = loggedRetention{value: request.to}
	return b.addState(RetentionEvent, after)
}
