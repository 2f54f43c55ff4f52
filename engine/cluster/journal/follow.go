package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	maxLiveBytes  = 4 << 20
	vacancyJitter = 50 * time.Millisecond
	strainedDelay = time.Second
)

// liveEntries are those that arrived by themselves and wait to be applied. What does not fit is
// dropped, and read from the stream later.
type liveEntries struct {
	arrived chan struct{}

	mu       sync.Mutex
	messages []Message
	bytes    int
	latest   Seq // Of all that ever arrived.
}

func (n *Node) receive(m Message) {
	if v := n.view(); m.Seq <= v.seq || v.term != 0 && m.Seq == v.seq+1 {
		return // Most likely its own.
	}
	l := &n.live
	l.mu.Lock()
	if l.latest = max(l.latest, m.Seq); l.bytes < maxLiveBytes {
		l.messages, l.bytes = append(l.messages, m), l.bytes+len(m.Data)
	}
	l.mu.Unlock()
	select {
	case l.arrived <- struct{}{}:
	default:
	}
}

func (l *liveEntries) take() (messages []Message, latest Seq) {
	l.mu.Lock()
	defer l.mu.Unlock()
	messages, l.messages, l.bytes = l.messages, nil, 0
	return messages, l.latest
}

// follow applies what others write, until the node has claimed the journal.
func (n *Node) follow(ctx context.Context) {
	jitter := rand.Float64()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-n.live.arrived:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		caughtUp, err := n.catchUp(ctx)
		pause := pollInterval
		if !caughtUp {
			pause = retryPause
		} else if due := n.untilClaim(jitter); due > 0 {
			pause = min(pause, due)
		} else if err = n.claim(ctx); err == nil {
			return
		} else {
			pause = retryPause
		}
		if err != nil && ctx.Err() == nil {
			n.diagnose(ctx, err)
		}
		timer.Reset(pause)
	}
}

// catchUp applies the entries that have arrived, and reads those that have not. It reports
// whether the node has all that it knows of.
func (n *Node) catchUp(ctx context.Context) (bool, error) {
	began, before := time.Now(), n.view().seq
	messages, latest := n.live.take()
	latest = max(latest, n.peers.latest())
	moved, err := n.apply(messages)
	if _, local := errors.AsType[logError](err); local {
		return false, err
	}
	if !moved && before >= latest {
		// After a silence. A replica that does not answer must not hold up a claim for long.
		messages, readErr := read(ctx, n.stream, before+1, 1, pollInterval)
		if len(messages) == 0 {
			return true, readErr
		}
		latest = messages[0].Seq
	}
	for n.view().seq < latest {
		messages, readErr := read(ctx, n.stream, n.view().seq+1, readLimit, readTimeout)
		if len(messages) == readLimit {
			latest = max(latest, messages[readLimit-1].Seq+1)
		}
		if moved, err := n.apply(messages); !moved {
			return false, errors.Join(readErr, err, fmt.Errorf("this node has the journal up to place %d of %d", n.view().seq, latest))
		}
	}
	// What arrives after a long pause may be as old as the pause, so it takes more to get back in touch.
	if n.HasLease() {
		n.touch(began)
	}
	return true, nil
}

// apply takes as many messages as continue the chain, and reports whether there were any.
func (n *Node) apply(messages []Message) (bool, error) {
	entries, err := n.view().chain(messages)
	if len(entries) == 0 {
		return false, err
	}
	if err := n.replica.Apply(entries); err != nil {
		return false, logError{err}
	}
	n.advance(entries[len(entries)-1].place())
	return true, nil
}

// untilClaim is how much longer the journal must stay as it is before the node claims it.
func (n *Node) untilClaim(jitter float64) time.Duration {
	v, fitness := n.view(), n.replica.Report().Fitness
	wait := claimSilence + time.Duration(jitter*float64(claimJitter))
	switch {
	case fitness == Broken || fitness == Strained && n.peers.anyFit():
		return pollInterval
	case v.kind == Resigned || v.writer == n.id:
		wait = time.Duration(jitter * float64(vacancyJitter))
	}
	if fitness == Strained {
		wait += strainedDelay
	}
	return wait - time.Since(v.moved)
}

// diagnose notes why the node is stuck. If that has lasted, it asks whether the journal is harmed.
func (n *Node) diagnose(ctx context.Context, err error) {
	if v := n.view(); time.Since(v.moved) >= claimSilence {
		ctx, cancel := context.WithTimeout(ctx, pollInterval)
		defer cancel()
		switch first, last, boundsErr := n.stream.Bounds(ctx); {
		case errors.Is(boundsErr, ErrGone):
			err = boundsErr
		case boundsErr == nil && last < v.seq:
			err = fmt.Errorf("%w: it ends at place %d, and the log at %d", ErrShorter, last, v.seq)
		case boundsErr == nil && first > v.seq+1:
			err = ErrPurged
			select {
			case n.failed <- err:
				if n.config.OnFailure != nil {
					n.config.OnFailure(err)
				}
			default:
			}
		}
	}
	n.noteTrouble(err)
}
