package journal

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/beacon/beacon/log"
)

// Append adds a piece to the journal and then calls store, which makes it durable in the node's
// own log. An empty piece needs no store, and proves that the node was still active.
//
// After an error other than ErrStandby the piece may be committed all the same, and then reaches
// the ServedLog by Apply.
func (n *Node) Append(ctx context.Context, piece log.Piece, store func() error) error {
	if len(piece.Data) > MaxBody {
		return fmt.Errorf("a batch of %d bytes does not fit an entry of the journal", len(piece.Data))
	}
	if !n.lockAppends(ctx) {
		return ErrUnknown
	}
	defer n.unlockAppends()

	s := n.current()
	if !s.isActive() {
		return ErrStandby
	}
	e := s.tip.next(Written, n.id, piece)
	if e.Start != s.tip.end {
		return fmt.Errorf("a batch made for offset %d cannot go at %d", e.Start, s.tip.end)
	}
	began := time.Now()
	if err := n.appendAndStore(ctx, &e, store); err != nil {
		n.stepDown(slog.LevelWarn, err.Error())
		return err
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	n.appendedLocked(e.tip(), began)
	return nil
}

func (n *Node) appendAndStore(ctx context.Context, e *Entry, store func() error) error {
	if err := appendEntry(ctx, n.stream, e); err != nil {
		return err
	}
	if store == nil {
		return nil
	}
	return store()
}

// appendedLocked records an entry that the active node began to append at the given time, and that
// is committed and in its log. The caller holds mu.
func (n *Node) appendedLocked(appended tip, began time.Time) {
	n.appends.add(appended.seq, began)
	n.advanceLocked(appended)
	n.lease.renew(began)
}

// lockAppends reports whether it got appendLock before ctx ended.
func (n *Node) lockAppends(ctx context.Context) bool {
	select {
	case n.appendLock <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *Node) unlockAppends() { <-n.appendLock }
