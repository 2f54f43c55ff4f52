package server

import (
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/wire"
)

// When a cluster's keys change under a write
//
// A node checks a request against its own copy of the keys, which may be behind. So each write names
// the generation of the keys that was read before its first look-up, and the engine decides it only if
// that is still the latest. Otherwise it brings the node's keys up to date, and the server starts again:
//
//   - The request is authenticated again, and a Tell's recipients are looked up again. So a change of
//     other keys fails no write, no new mailbox is skipped, and an old key is refused.
//   - It keeps its time of arrival, which also bounds the attempts.
//   - Nothing counts twice. The limits on requests and acks are not asked again, the allowance is given
//     back first, non-deliveries are noted only with the reply, and the gate's answers are kept.
//   - A Tell without an issued recipient is refused only after an empty write has shown that the keys
//     were the latest.

// refusal is the error of a write that the server itself has refused, at a second look.
type refusal wire.Status

func (r refusal) Error() string { return fmt.Sprintf("refused with status %d", uint8(r)) }

var errKeysBehind = fmt.Errorf("%w: the keys have changed, and this node does not have the new ones", engine.ErrCluster)

// beginRecheck lends the work to a goroutine, since the caller may be the leader of a commit.
func (c *conn) beginRecheck() {
	s, w := c.server, c.work
	c.state = committing
	go func() {
		w.write.Err = s.retryWhileKeysChange(w, w.write.Err, func() error { return s.commitAndWait(&w.write) })
		w.done()
	}()
}

// retryWhileKeysChange is given the error of a first attempt. It never returns ErrKeysChanged.
func (s *Server) retryWhileKeysChange(w *work, err error, attempt func() error) error {
	for errors.Is(err, engine.ErrKeysChanged) {
		if s.writes.KeyGeneration() == w.write.CheckedUnder {
			return errKeysBehind
		}
		status := s.recheck(w)
		if status != wire.StatusOK {
			return refusal(status)
		}
		err = attempt()
	}
	return err
}

// recheck makes the work's write anew under the keys of now.
func (s *Server) recheck(w *work) wire.Status {
	isTell := w.request.Command == wire.CommandTell
	if isTell {
		s.cancelReservation(w)
		w.forgetRecipients()
	}
	_, status := s.authenticateAgain(w)
	if status != wire.StatusOK || !isTell {
		return status
	}
	return s.address(w)
}
