package engine

import "fmt"

// journal stands between deciding a batch and applying it. The decider knows the log only through
// it, and calls it from one goroutine at a time.
type journal interface {
	// next is the offset at which the next batch must start.
	next() Offset
	// seal has the next batch begin a segment, and returns where the log ends before that.
	seal() Offset
	// append returns nil once the batch is durable in the local log.
	append(b *batch) error
	// refusesAll and refusesTells say why writes are not worth deciding now.
	refusesAll() error
	refusesTells() error
}

// localJournal is the journal of a single beacon: the log itself.
type localJournal struct {
	owner  owner
	events *eventLog
	*space
	header []byte
}

func (j *localJournal) next() Offset { return j.events.Next() }

func (j *localJournal) seal() Offset {
	j.events.Seal()
	return j.events.End()
}

func (j *localJournal) append(b *batch) error {
	j.header = b.appendHeader(j.header[:0], j.owner)
	if err := j.events.Append(&b.events, j.header); err != nil {
		j.noteFailure(err)
		return fmt.Errorf("%w: %w", ErrDisk, err)
	}
	j.noteAppend(b.events.End())
	return nil
}

// appendHeader encodes the header of a segment that the batch would begin.
func (b *batch) appendHeader(dst []byte, by owner) []byte {
	before := b.before
	before.running = b.state.running
	return by.appendHeader(dst, before, b.wall)
}

// turn is a lock that may be held while waiting for a cluster. A test's fake clock stands still
// while anybody waits for a sync.Mutex.
type turn chan struct{}

func (t turn) Lock()   { t <- struct{}{} }
func (t turn) Unlock() { <-t }
