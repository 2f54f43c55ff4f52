package member

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/member/internal/forward"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/projection"
)

// Serve takes a standby's request. It must not block, so a goroutine does the work.
func (s servedLog) Serve(request []byte, ticket journal.Ticket, reply func([]byte)) bool {
	if change, ok := forward.ParseChange(request); ok {
		return s.parts.Config.Go(func() { reply(s.serveChange(change, ticket)) })
	}
	writes, err := forward.ParseWrites(request)
	if err != nil || len(writes) > commit.MaxQueuedWrites {
		return false
	}
	routing := commit.Routing{Ticket: ticket, Deadline: time.Now().Add(journal.WriteTimeout)}
	return s.parts.Config.Go(func() { s.serveWrites(writes, routing, reply) })
}

// serveWrites queues a standby's writes with the node's own. The last one to be done sends the reply.
func (m *member) serveWrites(sent []forward.Write, routing commit.Routing, reply func([]byte)) {
	committer := m.parts.Committer
	writes := make([]commit.Write, len(sent))
	var unfinished atomic.Int32
	unfinished.Store(int32(len(writes)))
	done := func(*commit.Write) {
		if unfinished.Add(-1) == 0 {
			reply(encodeResults(writes))
		}
	}

	// All are prepared before any is queued, so that they share a commit.
	for i := range writes {
		w := &writes[i]
		*w = writeFor(sent[i], routing)
		w.Done = done
		w.Err = committer.Prepare(w)
	}
	for i := range writes {
		w := &writes[i]
		err := w.Err
		if err == nil {
			err = committer.Enqueue(w) // If this succeeds, w is the leader's.
		}
		if errors.Is(err, projection.ErrClosed) {
			err = errNotDecided
		}
		if err != nil {
			w.Err = err
			done(w)
		}
	}
	committer.Lead()
}
