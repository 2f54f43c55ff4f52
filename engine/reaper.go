package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
)

// retentionGrace covers the time from stamping a publication to answering its sender.
const retentionGrace = 250 * time.Millisecond

// Retention is the running time for which Tells are kept after their latest publication.
func (e *Engine) Retention() time.Duration { return e.parts.Retention.Current() }

// SetRetention changes the retention, and returns once that is on disk. Tells that are older than the
// new one expire, and only a backup brings them back: PreviewRetention counts them. It works on a
// full disk, and on any node.
func (e *Engine) SetRetention(to time.Duration) error {
	if to <= 0 {
		return errors.New("the retention must be more than 0")
	}
	if e.opts.ReadOnly {
		return commit.ErrReadOnly
	}
	if err := e.calls.enter(); err != nil {
		return err
	}
	defer e.calls.leave()
	if err := e.parts.Retention.Set(to); err != nil {
		return err
	}
	signal(e.upkeep.reapNow)
	return nil
}

// RetentionPreview is what a retention would do to the Tells that are held now.
type RetentionPreview struct {
	Expiring  int64 `json:"tells"`     // One for each recipient.
	Mailboxes int64 `json:"mailboxes"` // Those that would lose a Tell.
	Kept      int64 `json:"kept"`
}

// PreviewRetention changes nothing. It reads the whole index, without holding up any request, and
// may fail with ErrInterrupted.
func (e *Engine) PreviewRetention(ctx context.Context, to time.Duration) (RetentionPreview, error) {
	var preview RetentionPreview
	count := func(expiring, kept int) {
		if expiring > 0 {
			preview.Mailboxes++
		}
		preview.Expiring += int64(expiring)
		preview.Kept += int64(kept)
	}
	err := e.calls.runLong(ctx, func(ctx context.Context) error {
		horizon, err := e.upkeep.findHorizon(to, func(time.Duration) {})
		if err != nil {
			return err
		}
		return e.parts.Projection.CountAround(ctx, horizon, count)
	})
	return preview, err
}

// reap expires what has outlived the retention, and carries the running time forward.
func (u *upkeep) reap() error {
	u.reaping.Lock()
	defer u.reaping.Unlock()
	u.runs.Add(1)
	parts := u.parts

	// The reaper goes on after an error here, since the longer retention holds meanwhile.
	retentionErr := parts.Retention.ApplyOption()
	if retentionErr == nil {
		retentionErr = parts.Retention.DropTentative()
	}
	resetErr := resetCursorsIfRebuilt(parts)

	// This is asked before the clock is read, because a node sets its clock back when it begins to decide.
	decides := parts.Journal.Decides()
	foundUnder := parts.Projection.View().Retention
	horizon, scanErr := u.findHorizon(parts.Retention.Current(), parts.Projection.NoteOldest)
	var expiryErr error
	if decides { // After an error of the scan the horizon still holds, as far as it goes.
		expiryErr = parts.Committer.Expire(horizon, foundUnder)
	}
	return u.countFailure(errors.Join(scanErr, unlessLeftToOthers(retentionErr), unlessLeftToOthers(resetErr), unlessLeftToOthers(expiryErr)))
}

// unlessLeftToOthers drops the error of a node that has lost its role or its journal, or waits for
// another's upgrade. That is reported elsewhere, and a later pass or the next node to decide does the work.
func unlessLeftToOthers(err error) error {
	if errors.Is(err, commit.ErrStandby) || errors.Is(err, commit.ErrCluster) || errors.Is(err, commit.ErrOlderActive) {
		return nil
	}
	return err
}

// findHorizon returns the offset before which every Tell has provably outlived a retention, and
// passes the running time of the oldest Tell that has not to noteOldest.
//
// Running time never goes back in the log, so one old event proves all before it, readable or not.
// Damage that no old event follows is of unknown age, and is kept.
func (u *upkeep) findHorizon(retention time.Duration, noteOldest func(published time.Duration)) (Offset, error) {
	log := u.parts.Log
	cutoff := max(u.parts.Clock.Now()-retention, 0) - retentionGrace
	horizon := max(u.parts.Projection.Horizon(), u.lastSegmentBegunBy(cutoff))

	afterDamage := false
	onDamage := func(d *Damage) {
		afterDamage = true
		log.NoteDamage(d)
	}
	onEvent := func(ev *Event, end Offset) error {
		isYoung := ev.Running > cutoff
		mayKeepTells := ev.Kind == event.Publication || afterDamage
		if isYoung && mayKeepTells {
			noteOldest(ev.Running)
			return event.ErrStopScan
		}
		horizon = end
		afterDamage = false
		return nil
	}
	if err := log.Scan(event.Span{From: horizon, To: log.End()}, onEvent, onDamage); err != nil {
		return horizon, fmt.Errorf("keeping the Tells from log offset %d on: %w", horizon, err)
	}
	return horizon, nil
}

// lastSegmentBegunBy returns that segment's base, which spares the reaper a scan of all before it.
func (u *upkeep) lastSegmentBegunBy(running time.Duration) Offset {
	var base Offset
	for _, segment := range u.parts.Log.Segments() {
		header, readable := event.DecodeHeader(segment.State)
		if !readable {
			continue
		}
		if header.State.Running > running {
			break
		}
		base = segment.Base
	}
	return base
}
