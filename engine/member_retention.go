package engine

import (
	"cmp"
	"errors"
	"time"

	replicated "github.com/beacon/beacon/internal/journal"
)

// wantedRetention is what the node would keep if it were alone.
func (m *member) wantedRetention() time.Duration { return m.opts.retention(m.projection.view.Load()) }

// retention is the longest that any node wants. Until the node has surely heard them all, it is no
// shorter than the one in the log.
func (m *member) retention() time.Duration {
	longest, settled := m.node.Retention()
	if longest = max(longest, m.wantedRetention()); settled {
		return longest
	}
	return max(longest, m.loggedRetention())
}

func (m *member) loggedRetention() time.Duration {
	return cmp.Or(m.projection.view.Load().retention, DefaultRetention)
}

// reapAsMember expires Tells if the node is active, and otherwise only finds the oldest's age.
func (u *upkeep) reapAsMember() error {
	m := u.member
	active := m.node.Active() // Before the clock is read: a claim sets it back.
	horizon, err := u.findHorizon()
	if !active {
		return err
	}
	var logErr error
	if retention := m.retention(); retention != m.loggedRetention() {
		u.warnOfShorterRetention()
		logErr = m.decider.commit(func(b *batch) error {
			after := b.state
			after.retention = retention
			return b.addState(RetentionEvent, after)
		})
	}
	if logErr == nil {
		logErr = u.expire(horizon)
	}
	if errors.Is(logErr, replicated.ErrStandby) || errors.Is(logErr, ErrCluster) {
		return err // The next active node does it.
	}
	return errors.Join(err, logErr)
}
