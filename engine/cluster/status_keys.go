package cluster

import (
	"context"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

// describeKeys compares the bucket with what the journal has logged of it.
func (s *Status) describeKeys(ctx context.Context, journalStream *stream, logged journal.KeyState) {
	found, err := journalStream.bucket().state(ctx)
	switch {
	case err != nil:
		s.addProblem("the bucket of keys does not answer, so no mailbox can be added: %v", err)
	case !found.holds(logged):
		s.addProblem("%v; the active node fills it again, or says in its log why it cannot", errKeysLost)
	case found.latest > logged.Revision && s.Format == journal.CurrentFormat && !comesToLog(ctx, journalStream, found.latest):
		s.addProblem("a change of keys has not reached all nodes; the active node says why in its log")
	case found.currentReplicas < found.replicas:
		s.addProblem("only %d of the %d replicas of the keys are current", found.currentReplicas, found.replicas)
	}
}

// comesToLog reports whether the journal logs a revision in the time that a change takes.
func comesToLog(ctx context.Context, s *stream, revision journal.KeyRevision) bool {
	_, err := retry(ctx, 2*time.Second, func() (struct{}, error) {
		facts, _, err := journal.ReadFacts(ctx, s)
		if err == nil && facts.Keys.Revision < revision {
			err = errBehind
		}
		return struct{}{}, err
	})
	return err == nil
}
