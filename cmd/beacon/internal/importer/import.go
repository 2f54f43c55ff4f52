package importer

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

const (
	// batchSize shares a sync widely, and leaves most of a running beacon's queue to its clients.
	batchSize = 1024
	// Groups of mailboxes are read ahead at the same time, which keeps a cold disk busy.
	groupSize   = 64
	groupsAhead = 8
)

// Target is the part of an admin.Store that an import needs.
type Target interface {
	Import(ctx context.Context, tells []admin.ImportedTell, preview bool) ([]admin.Verdict, error)
}

// EmptyStore stands in a preview for a store that does not exist yet.
type EmptyStore struct{ Quota int }

// Import implements Target.
func (s EmptyStore) Import(_ context.Context, tells []admin.ImportedTell, _ bool) ([]admin.Verdict, error) {
	return slices.Repeat([]admin.Verdict{{Outcome: engine.Delivered, Room: s.Quota}}, len(tells)), nil
}

// Report is what an import did, or in a preview would do.
type Report struct {
	Mailboxes int    `json:"mailboxes"` // Those with a well-formed Tell.
	Tells     int    `json:"tells"`     // Well-formed files.
	New       int    `json:"new"`
	Replaced  int    `json:"edited"`
	Held      int    `json:"already_held"`
	Older     int    `json:"older,omitempty"` // Files from before Tree.Since, which were not read.
	Skipped   []Skip `json:"skipped"`
}

// Skip is a file or folder that is left out.
type Skip struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// The reasons besides the engine's outcomes.
const (
	misplaced  = "misplaced"
	notATell   = "not_a_tell"
	malformed  = "malformed"
	unreadable = "unreadable"
	purged     = "purged"
)

var refusals = map[engine.Outcome]string{
	engine.OtherSender: "the mailbox holds this GUID from another sender",
	engine.Blocked:     "the sender is blocked",
	engine.AtQuota:     "the mailbox is at its quota",
	engine.Superseded:  "the mailbox holds a version that is at least as new",
}

// Recoverable counts the skips that may be good mail, which another import can bring in.
func (r *Report) Recoverable() (n int) {
	for _, s := range r.Skipped {
		if s.Reason == unreadable || s.Reason == engine.AtQuota.String() {
			n++
		}
	}
	return n
}

func (r *Report) count(f file, outcome engine.Outcome) {
	r.Tells++
	switch outcome {
	case engine.Delivered:
		r.New++
	case engine.Edited:
		r.Replaced++
	case engine.Repeated:
		r.Held++
	default:
		r.Skipped = append(r.Skipped, Skip{f.path, outcome.String(), refusals[outcome]})
	}
}

// Import publishes each mailbox's files, oldest first, or with preview works out what that would
// do. It reports mailboxes to progress.
func (t *Tree) Import(ctx context.Context, target Target, preview bool, progress func(done, total int64)) (Report, error) {
	p := publisher{ctx: ctx, target: target, purges: t.Purges, report: Report{Skipped: append([]Skip{}, t.skipped...)}}
	if preview {
		p.forecast = new(forecast)
	}
	var done int64
	for in := range t.inboxes(ctx) {
		if err := p.add(in); err != nil {
			return p.report, err
		}
		done++
		progress(done, int64(len(t.mailboxes)))
	}
	err := p.flush()
	slices.SortFunc(p.report.Skipped, func(a, b Skip) int { return strings.Compare(a.Path, b.Path) })
	return p.report, err
}

// inboxes yields the mailboxes in order. Once ctx has ended, an inbox may be incomplete.
func (t *Tree) inboxes(ctx context.Context) iter.Seq[inbox] {
	return func(yield func(inbox) bool) {
		var readers sync.WaitGroup
		defer readers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		groups := slices.Collect(slices.Chunk(t.mailboxes, groupSize))
		var ahead []chan inbox // One for each group that is being read, in order.
		for len(groups)+len(ahead) > 0 && ctx.Err() == nil {
			for len(groups) > 0 && len(ahead) < groupsAhead {
				group := groups[0]
				groups = groups[1:]
				read := make(chan inbox, len(group)) // So its reader never waits.
				ahead = append(ahead, read)
				readers.Go(func() { t.readGroup(ctx, group, read) })
			}
			for in := range ahead[0] {
				if !yield(in) {
					return
				}
			}
			ahead = ahead[1:]
		}
	}
}

// readGroup sends the inbox of each mailbox, until ctx ends, and then closes the channel.
func (t *Tree) readGroup(ctx context.Context, group []mailbox, read chan<- inbox) {
	defer close(read)
	for _, m := range group {
		if ctx.Err() != nil {
			return
		}
		read <- m.read(ctx, t.Since)
	}
}

// publisher hands files to the target in batches, one at a time, which keeps their order.
type publisher struct {
	ctx      context.Context
	target   Target
	purges   Purges
	forecast *forecast // Nil unless it is a preview.
	batch    []file
	report   Report
}

func (p *publisher) add(in inbox) error {
	p.report.Skipped = append(p.report.Skipped, in.skipped...)
	p.report.Older += in.older
	p.report.Mailboxes += min(len(in.files), 1)
	for _, f := range in.files {
		if p.purges.covers(f) {
			p.report.Tells++
			p.report.Skipped = append(p.report.Skipped, Skip{f.path, purged, "it was purged from the mailbox"})
			continue
		}
		p.batch = append(p.batch, f)
		if len(p.batch) == batchSize {
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *publisher) flush() error {
	// An inbox that an interruption cut short may lack its oldest files, so none of it may go out.
	if err := p.ctx.Err(); err != nil {
		return err
	}
	if len(p.batch) == 0 {
		return nil
	}
	tells := make([]admin.ImportedTell, len(p.batch))
	for i, f := range p.batch {
		tells[i] = f.ImportedTell
	}
	verdicts, err := p.target.Import(p.ctx, tells, p.forecast != nil)
	for i, v := range verdicts {
		if p.forecast != nil {
			v.Outcome = p.forecast.outcome(tells[i], v)
		}
		p.report.count(p.batch[i], v.Outcome)
	}
	p.batch = p.batch[:0]
	return err
}

// forecast corrects a preview for what the store cannot know: that a mailbox's earlier files will
// have been published by then, taking up its room and perhaps the same GUID.
type forecast struct {
	mailbox   qmail.Mailbox
	published map[qmail.GUID]admin.ImportedTell
	added     int
}

func (f *forecast) outcome(t admin.ImportedTell, alone admin.Verdict) engine.Outcome {
	if f.published == nil || t.Mailbox != f.mailbox {
		*f = forecast{mailbox: t.Mailbox, published: map[qmail.GUID]admin.ImportedTell{}}
	}
	outcome := alone.Outcome
	if earlier, ok := f.published[t.Record.GUID()]; ok && outcome != engine.Blocked {
		outcome = against(earlier, t)
	} else if outcome == engine.Delivered && f.added >= alone.Room {
		outcome = engine.AtQuota
	}
	if outcome == engine.Delivered {
		f.added++
	}
	if outcome == engine.Delivered || outcome == engine.Edited {
		f.published[t.Record.GUID()] = t
	}
	return outcome
}

// against is the engine's rule for an import under a held GUID. A property test keeps them in step.
func against(held, t admin.ImportedTell) engine.Outcome {
	switch {
	case held.Record.Sender() != t.Record.Sender():
		return engine.OtherSender
	case bytes.Equal(held.Record, t.Record):
		return engine.Repeated
	case !t.FileTime.After(held.FileTime):
		return engine.Superseded
	}
	return engine.Edited
}
