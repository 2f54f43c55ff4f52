package commit

import (
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/projection"
)

// RetentionRequest is the Change that asks for a retention. It counts nothing.
type RetentionRequest struct {
	To       time.Duration
	ByOption bool // It comes from Config.Retention.
}

// Retention knows the retention in force, and changes it.
//
// The retention is a setting in the log, so every start and every node of a cluster has the same. Set
// changes it either way. The option, Config.Retention, is considered once for each start, and never
// costs a Tell: it lengthens the retention, and shortens only that of a store which has never been
// given one and holds no Tell.
type Retention struct {
	parts     *Parts
	inCluster bool // The store was a member's when it was opened, even if without its cluster.

	// changing is held while a change is made, so that the option cannot undo a later one. It is taken
	// before the commit lock.
	changing projection.Lock
	option   atomic.Int64 // Until it has been logged or turned down, and then zero.
}

func newRetention(parts *Parts) *Retention {
	r := &Retention{parts: parts, inCluster: parts.Dir.InCluster(), changing: projection.NewLock()}
	r.option.Store(int64(parts.Config.Retention))
	return r
}

// Current honours a longer option that the disk or the cluster has not taken yet.
func (r *Retention) Current() time.Duration {
	return max(r.inForce(r.logged()), time.Duration(r.option.Load()))
}

func (r *Retention) logged() event.Retention { return r.parts.Projection.View().Retention }

func (r *Retention) inForce(logged event.Retention) time.Duration {
	if logged.Value == 0 || r.isTentative(logged) {
		return event.DefaultRetention
	}
	return logged.Value
}

// isTentative is false in a cluster, which has always logged the retention that it kept to.
func (r *Retention) isTentative(logged event.Retention) bool { return logged.Tentative && !r.inCluster }

// shouldLog is the rule for a request.
func (r *Retention) shouldLog(request RetentionRequest, logged event.Retention, holdsTells bool) bool {
	switch {
	case !request.ByOption:
		return true
	case request.To == logged.Value:
		return r.isTentative(logged)
	case logged.Value == 0 && !holdsTells:
		return true
	default:
		return request.To >= r.inForce(logged)
	}
}

// Set returns once the retention is on disk.
func (r *Retention) Set(to time.Duration) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if _, err := r.parts.Journal.RouteChange(RetentionRequest{To: to}); err != nil {
		return err
	}
	r.option.Store(0)
	return nil
}

// ApplyOption logs the option, or warns that it cannot hold. After an error, call it again.
func (r *Retention) ApplyOption() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	option := time.Duration(r.option.Load())
	if option == 0 {
		return nil
	}
	request := RetentionRequest{To: option, ByOption: true}
	if r.shouldLog(request, r.logged(), r.parts.Projection.HoldsTells()) {
		if _, err := r.parts.Journal.RouteChange(request); err != nil {
			return err
		}
	}
	r.option.Store(0)
	if kept := r.Current(); kept > option {
		r.parts.Config.Logger.Warn("--retention is shorter than the store's, which stays; to shorten it, run beacon retention set",
			"retention", kept, "flag", option)
	}
	return nil
}

// DropTentative logs the default in place of a tentative value that this start has not repeated. No
// later start can then bring that value back, and no cluster can take it for the one in force.
func (r *Retention) DropTentative() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if !r.isTentative(r.logged()) {
		return nil
	}
	_, err := r.parts.Journal.RouteChange(RetentionRequest{To: event.DefaultRetention, ByOption: true})
	return err
}

// decide adds a retention event, unless the rule turns the request down.
func (request RetentionRequest) decide(b *Batch) (Result, error) {
	state := b.State()
	if !b.parts.Retention.shouldLog(request, state.Retention, state.HoldsTells()) {
		return Result{}, nil
	}
	state.Retention = event.Retention{Value: request.To}
	return Result{}, b.addState(event.RetentionChange, state)
}
