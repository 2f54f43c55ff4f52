package journal

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/beacon/beacon/log"
)

const (
	markInterval  = 100 * time.Millisecond
	maxMarks      = 64 // They reach back further than WriteTimeout.
	resignTimeout = time.Second
)

// mark says that nobody had an entry, or any after it, before a certain time.
type mark struct {
	seq   Seq
	began time.Time
}

// Commit appends a stretch to the journal and then calls store, which makes it durable in the
// node's own log. An empty stretch proves that the node was still active. After an error other
// than ErrStandby the stretch may be committed all the same, and then reaches the replica by Apply.
func (n *Node) Commit(ctx context.Context, s log.Piece, store func() error) error {
	if len(s.Data) > MaxBody {
		return fmt.Errorf("a batch of %d bytes does not fit an entry of the journal", len(s.Data))
	}
	select {
	case n.turn <- struct{}{}:
		defer func() { <-n.turn }()
	case <-ctx.Done():
		return ErrUnknown
	}
	v, began := n.view(), time.Now()
	if v.term == 0 {
		return ErrStandby
	}
	e := v.next(Written, n.id, s)
	if e.Start != v.end {
		return fmt.Errorf("a batch made for offset %d cannot go at %d", e.Start, v.end)
	}
	err := put(ctx, n.stream, &e)
	if err == nil && store != nil {
		err = store()
	}
	if err != nil {
		n.stepDown(slog.LevelWarn, err.Error())
		return err
	}
	n.wrote(e, began)
	return nil
}

func (n *Node) wrote(e Entry, began time.Time) {
	n.mu.Lock()
	if last := len(n.marks) - 1; last < 0 || began.Sub(n.marks[last].began) >= markInterval {
		n.marks = append(n.marks[max(0, len(n.marks)-maxMarks):], mark{e.Seq, began})
	}
	n.mu.Unlock()
	n.advance(e.place())
	n.touch(began)
}

// claim makes the node active, unless another is quicker. It is the fence that chooses.
func (n *Node) claim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, appendTimeout+pollInterval)
	defer cancel()
	e, began := n.view().next(Written, n.id, log.Piece{}), time.Now()
	if err := put(ctx, n.stream, &e); err != nil {
		return err
	}
	n.replica.Activate()
	n.turn <- struct{}{} // No commit may see the new term at the old place.
	n.mu.Lock()
	n.term, n.marks = e.Seq, nil
	n.counts.Claims++
	n.mu.Unlock()
	n.wrote(e, began)
	<-n.turn
	n.logger.Info("this node is now the active one", "cluster", n.config.Cluster, "place", uint64(e.Seq))
	n.announce(false)
	return nil
}

func (n *Node) stepDown(level slog.Level, why string) {
	n.mu.Lock()
	wasActive := n.term != 0
	n.term = 0
	n.changeLocked()
	n.mu.Unlock()
	if wasActive {
		n.logger.Log(context.Background(), level, "this node is no longer the active one", "cluster", n.config.Cluster, "cause", why)
	}
}

// resign spares the standbys the wait for a silence.
func (n *Node) resign(level slog.Level, why string) {
	ctx, cancel := context.WithTimeout(context.Background(), resignTimeout)
	defer cancel()
	select {
	case n.turn <- struct{}{}:
		defer func() { <-n.turn }()
	case <-ctx.Done():
		return
	}
	if v := n.view(); v.term != 0 {
		n.stepDown(level, why)
		e := v.next(Resigned, n.id, log.Piece{})
		if put(ctx, n.stream, &e) == nil {
			n.advance(e.place())
		}
	}
}

// lead keeps the journal from falling silent, for as long as the node is active.
func (n *Node) lead(ctx context.Context) {
	for v := n.view(); v.term != 0 && ctx.Err() == nil; v = n.view() {
		switch fitness, idle := n.replica.Report().Fitness, time.Since(v.moved); {
		case fitness == Broken || fitness == Strained && n.peers.anyFit():
			n.resign(slog.LevelWarn, "its store is in trouble")
		case idle >= heartbeatInterval:
			_ = n.heartbeat(ctx) // A failure makes it step down.
		default:
			sleep(ctx, min(heartbeatInterval-idle, 2*retryPause))
		}
	}
}

func (n *Node) heartbeat(life context.Context) error {
	// A stop lets an append on a sound journal finish, so that the node can still resign.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(life), WriteTimeout)
	defer cancel()
	defer context.AfterFunc(life, func() { sleep(ctx, pollInterval); cancel() })()
	return n.Commit(ctx, log.Piece{}, nil)
}
