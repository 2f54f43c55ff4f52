package commit

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/engine/event"
)

// localJournal is the Journal of a single beacon: the log itself.
type localJournal struct {
	parts  *Parts
	header []byte // Scratch memory of Append.
}

// Start logs a first event, which fixes where the last epoch ended. If that fails, reads still work.
func (j *localJournal) Start(context.Context) error {
	logErr := j.parts.Committer.LogTime()
	identityErr := j.parts.Dir.SaveIdentity(j.parts.Log)
	if err := errors.Join(logErr, identityErr); err != nil {
		j.parts.Config.Logger.Error("cannot write to the log", "error", err)
	}
	return nil
}

// Route decides the writes in order, in one batch unless they are huge.
func (j *localJournal) Route(writes []*Write) {
	for len(writes) > 0 {
		var decided int
		err := j.parts.Committer.Commit(func(b *Batch) error {
			decided = b.Decide(writes)
			return nil
		})
		if err != nil {
			Fail(writes[:decided], err)
		}
		writes = writes[decided:]
	}
}

func (j *localJournal) RouteChange(change Change) (result Result, err error) {
	err = j.parts.Committer.CommitChange(change, func(b *Batch) (err error) {
		result, err = b.DecideChange(change)
		return err
	})
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// Append is where a single beacon's events become durable: Log.Append returns after the sync.
func (j *localJournal) Append(b *Batch) error {
	j.header = b.AppendHeader(j.header[:0])
	space := j.parts.Dir.Space
	if err := j.parts.Log.Append(&b.Events, j.header); err != nil {
		return space.NoteFailure(err)
	}
	space.NoteAppend(b.End())
	return nil
}

func (j *localJournal) Next() event.Offset { return j.parts.Log.Next() }
func (j *localJournal) Seal()              { j.parts.Log.Seal() }

// With no other node there is nothing to fetch, to wait for or to doubt.

func (*localJournal) Download(context.Context) error { return nil }
func (*localJournal) Stop()                          {}
func (*localJournal) Decides() bool                  { return true }
func (*localJournal) WriteTimeout() time.Duration    { return 0 }
func (*localJournal) WantsNewSegment() bool          { return false }
func (*localJournal) TakesSharedPurges() bool        { return true }
func (*localJournal) RefusesTells(int64) error       { return nil }
func (*localJournal) RefusesAll(int64) error         { return nil }
func (*localJournal) MayBeBehind(event.Offset) bool  { return false }
func (*localJournal) CatchUp(event.Offset) error     { return nil }
func (*localJournal) Barrier() error                 { return nil }
func (*localJournal) CheckInTouch() error            { return nil }
func (*localJournal) CheckFresh() error              { return nil }
func (*localJournal) KeyGeneration() KeyGeneration   { return 0 }

func (*localJournal) Health(refusal error) (*ClusterStats, error) { return nil, refusal }
