package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Selection chooses Tells in one mailbox or in all. A Tell must pass every filter that is set.
type Selection struct {
	Mailbox      *qmail.Mailbox `json:"mailbox,omitempty"`
	AllMailboxes bool           `json:"all_mailboxes,omitempty" jsonschema:"In place of mailbox."`
	Sender       *qmail.Mailbox `json:"sender,omitempty"`
	GUID         *qmail.GUID    `json:"guid,omitempty"`
	Before       time.Time      `json:"before,omitzero" jsonschema:"Only Tells last published before this."`
}

// mailbox refuses a selection that names none, since the zero mailbox is a real one.
func (s Selection) mailbox() (qmail.Mailbox, error) {
	switch {
	case s.AllMailboxes == (s.Mailbox != nil):
		return qmail.Mailbox{}, fmt.Errorf("%w: give either mailbox or all_mailboxes", ErrInvalid)
	case s.AllMailboxes:
		return qmail.Mailbox{}, nil
	default:
		return *s.Mailbox, nil
	}
}

// String is like "Tells from 66@bit in all mailboxes".
func (s Selection) String() string {
	words := []string{"Tells"}
	if s.GUID != nil {
		words = append(words, "with the GUID "+s.GUID.String())
	}
	if s.Sender != nil {
		words = append(words, "from "+s.Sender.String())
	}
	if !s.Before.IsZero() {
		words = append(words, "published before "+s.Before.UTC().Format(time.RFC3339))
	}
	if s.Mailbox != nil {
		words = append(words, "in "+s.Mailbox.String())
	} else {
		words = append(words, "in all mailboxes")
	}
	return strings.Join(words, " ")
}

// Watcher is told how a purge or an unpurge goes. Either function may be nil.
type Watcher struct {
	Visit    func(Tell) error // It gets each selected Tell.
	Progress func(done, total int64)
}

// PurgeRequest removes Tells. For all mailboxes it needs a sender.
type PurgeRequest struct {
	Selection
	Apply bool `json:"apply,omitempty" jsonschema:"Without it, nothing is changed."`
}

// PurgeResult counts what was removed, or would be.
type PurgeResult struct {
	// An unpurge with the same filters, from Began and until Ended, undoes the purge and no other.
	Began time.Time `json:"began" jsonschema:"The purged_since of an unpurge that undoes this purge."`
	Ended time.Time `json:"ended" jsonschema:"Its purged_until."`
	engine.PurgeResult
	Digest
}

// Check refuses a request that is wrong in itself.
func (r PurgeRequest) Check() error {
	_, err := r.forEngine()
	return err
}

func (r PurgeRequest) forEngine() (engine.Purge, error) {
	mailbox, err := r.mailbox()
	if err != nil {
		return engine.Purge{}, err
	}
	p := engine.Purge{Mailbox: mailbox, AllMailboxes: r.AllMailboxes, Sender: r.Sender, GUID: r.GUID, Before: r.Before, Preview: !r.Apply}
	return p, p.Check()
}

// Purge implements Store. After an error, the result counts what is gone.
func (l *Local) Purge(ctx context.Context, r PurgeRequest, w Watcher) (PurgeResult, error) {
	purge, err := r.forEngine()
	if err != nil {
		return PurgeResult{}, err
	}
	purge.OnProgress = w.Progress
	result := PurgeResult{Began: time.Now().UTC().Truncate(time.Millisecond)}
	from := l.engine.Stats().End
	t := newTally(w.Visit)
	t.namesMailbox = r.AllMailboxes
	result.PurgeResult, err = l.engine.Purge(ctx, purge, t.add)
	result.Digest = t.digest()
	result.Ended = time.Now().UTC().Truncate(time.Millisecond).Add(time.Millisecond)
	if r.Apply && result.Tells > 0 {
		l.dateByTheLog(ctx, &result, r.Selection, from)
	}
	return result, err
}

// datingTimeout bounds the reading of the log after a purge, which goes on even if that was interrupted.
const datingTimeout = 10 * time.Second

// dateByTheLog takes a purge's times from its events, as far as they can be read. An unpurge goes by those times,
// which in a cluster are from another node's clock.
func (l *Local) dateByTheLog(ctx context.Context, result *PurgeResult, s Selection, from engine.Offset) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), datingTimeout)
	defer cancel()
	var first, last time.Time
	err := l.engine.Feed(ctx, engine.Feed{From: from}, func(ev *engine.Event) error {
		if ev.Kind != engine.PurgeEvent || !s.AllMailboxes && ev.Mailbox != *s.Mailbox {
			return nil
		}
		if first.IsZero() || ev.Time.Before(first) {
			first = ev.Time
		}
		if ev.Time.After(last) {
			last = ev.Time
		}
		return nil
	})
	if first.IsZero() {
		return
	}
	result.Began = first.UTC()
	if err == nil {
		result.Ended = last.UTC().Add(time.Millisecond)
	}
}

// Undo is the unpurge that brings back what a purge has removed.
func (r PurgeRequest) Undo(result PurgeResult) UnpurgeRequest {
	return UnpurgeRequest{Selection: r.Selection, PurgedSince: result.Began, PurgedUntil: result.Ended}
}

// UnpurgeRequest brings purged Tells back. For all mailboxes it needs a sender, a GUID or a time of the purge.
type UnpurgeRequest struct {
	Selection
	PurgedSince time.Time `json:"purged_since,omitzero" jsonschema:"Only Tells that were purged at this time or later."`
	PurgedUntil time.Time `json:"purged_until,omitzero" jsonschema:"Only Tells that were last purged before this time."`
	Apply       bool      `json:"apply,omitempty" jsonschema:"Without it, nothing is changed."`
}

// UnpurgeResult counts what was brought back, or would be, and what is left out.
type UnpurgeResult struct {
	engine.UnpurgeResult
	Digest
}

// Check refuses a request that is wrong in itself.
func (r UnpurgeRequest) Check() error {
	_, err := r.forEngine()
	return err
}

func (r UnpurgeRequest) forEngine() (engine.Unpurge, error) {
	mailbox, err := r.mailbox()
	if err != nil {
		return engine.Unpurge{}, err
	}
	u := engine.Unpurge{
		Mailbox: mailbox, AllMailboxes: r.AllMailboxes, Sender: r.Sender, GUID: r.GUID, Before: r.Before,
		PurgedSince: r.PurgedSince, PurgedUntil: r.PurgedUntil, Preview: !r.Apply,
	}
	return u, u.Check()
}

// Unpurge implements Store. After an error, the result counts what is back.
func (l *Local) Unpurge(ctx context.Context, r UnpurgeRequest, w Watcher) (UnpurgeResult, error) {
	unpurge, err := r.forEngine()
	if err != nil {
		return UnpurgeResult{}, err
	}
	unpurge.OnProgress = w.Progress
	t := newTally(w.Visit)
	t.namesMailbox = r.AllMailboxes
	counts, err := l.engine.Unpurge(ctx, unpurge, t.add)
	return UnpurgeResult{UnpurgeResult: counts, Digest: t.digest()}, err
}
