package engine

import (
	"context"
	"time"

	"github.com/beacon/beacon/engine/internal/watch"
	"github.com/beacon/beacon/qmail"
)

type (
	// Watcher is told what happens to a mailbox: Arrived for a commit's Tells, Changed when something
	// else makes it worth reading again, and Ended when the watch is over. They may call Read,
	// Watch and Cancel, and must neither block nor write.
	Watcher = watch.Watcher[*Arrivals]
	// Watch is one parked Watcher, until its Cancel. It holds no goroutine and no timer.
	Watch = watch.Watch[*Arrivals]
)

// Watch parks a watcher for at most hold. A Read that follows it and finds nothing misses nothing.
// If the mailbox has MaxParkedPerMailbox watches already, this call ends the oldest.
func (e *Engine) Watch(m qmail.Mailbox, hold time.Duration, watcher Watcher) *Watch {
	return e.watches.Add(m, hold, watcher)
}

// EndWatches ends every watch now, and each later one at once. It is the first step of a shutdown.
func (e *Engine) EndWatches() { e.watches.Close() }

// Wait is Read, but with nothing to list it waits until there is something or the watch ends.
func (e *Engine) Wait(ctx context.Context, q Query, hold time.Duration) (Page, error) {
	var p Page
	if err := e.Read(q, &p); err != nil || len(p.Tells) > 0 {
		return p, err
	}
	q.CaughtUp = true
	waiter := waiter{woken: make(chan struct{}, 1), ended: make(chan struct{})}
	watch := e.Watch(q.Mailbox, hold, waiter)
	defer watch.Cancel()
	for {
		if err := e.Read(q, &p); err != nil || len(p.Tells) > 0 {
			return p, err
		}
		select {
		case <-waiter.woken:
		case <-waiter.ended:
			return p, e.parts.Journal.CheckFresh()
		case <-ctx.Done():
			return p, ctx.Err()
		}
	}
}

// waiter is the Watcher of a goroutine that does its own reading.
type waiter struct{ woken, ended chan struct{} }

func (w waiter) Arrived(*Arrivals) { signal(w.woken) }
func (w waiter) Changed()          { signal(w.woken) }
func (w waiter) Ended()            { close(w.ended) }

// signal leaves a value in a channel that has room for one, unless one waits there already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
