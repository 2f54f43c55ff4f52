package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// ErrMember is wrapped by the refusal to write to a member's store without its cluster, which
// would give its log a history of its own.
var ErrMember = errors.New("a member of the cluster")

// Membership is what a store remembers of its cluster. It is zero for a single beacon.
type Membership struct {
	Name    string `json:"name"`
	Journal string `json:"journal"`
	Damaged bool   `json:"damaged,omitempty"` // Its log is, so its index may lack Tells.
	// Restored says that it came from a backup and has not caught up since. It may hold Tells that
	// the cluster has removed, so its cursors expire if it goes on without that journal.
	Restored bool `json:"restored,omitempty"`
}

// ReadMembership returns that of the store in dir, even while it is open, or ErrNoStore.
func ReadMembership(dir string) (Membership, error) {
	stored, err := (&directory{fs: vfs.Default, dir: dir}).readIdentity()
	return stored.Cluster, err
}

func (d *directory) checkMembership(opts *Options) error {
	m := d.stored.Cluster
	if d.damaged.Store(m.Damaged); m.Journal == "" || opts.Journal != nil || opts.ReadOnly || opts.appendsNothing {
		return nil
	}
	return fmt.Errorf("%s is %w %s, and is not changed or served alone: start it with --nats and --cluster %[3]s, "+
		"or make it a single beacon with beacon cluster leave", d.dir, ErrMember, m.Name)
}

// changeIdentity writes identityFile again, if there is a change.
func (d *directory) changeIdentity(change func(*identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.stored
	now.Format, now.RAIDA = storeFormat, cmp.Or(now.RAIDA, &d.raida)
	if change(&now); now == d.stored {
		return nil
	}
	if err := d.replaceFile(identityFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(now) }); err != nil {
		return err
	}
	d.stored = now
	return nil
}

func (d *directory) membership() Membership {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stored.Cluster
}

// noteDamage reports whether the store is a member. If so it remembers the damage for good: a
// replay that passed over it leaves an index in which nothing shows that a Tell is missing.
func (d *directory) noteDamage(readOnly bool) (member bool) {
	if d.membership().Journal == "" {
		return false
	}
	if d.damaged.Store(true); !readOnly {
		if err := d.changeIdentity(func(id *identity) { id.Cluster.Damaged = true }); err != nil {
			d.logger.Error("cannot note the damage; empty the data directory before this node starts again", "error", err)
		}
	}
	return true
}

// Found copies the retained log of a store that is not open into the journal in opts.Journal, and
// makes the store a member. prepare, if not nil, is called once the store has passed its checks.
// opts.OnReplay gets the progress. The same call finishes the work after an interruption. Package
// cluster has the whole of it for NATS.
func Found(ctx context.Context, dir string, opts Options, prepare func(qmail.RAIDA) error) error {
	config := opts.Journal
	if config == nil {
		return errors.New("a cluster needs a journal")
	}
	opts.Journal, opts.appendsNothing = nil, true // Or rather only until it is a member of this journal.
	return withoutIndex(dir, opts, func(e *Engine) error {
		start := e.events.baseOf(e.projection.horizon())
		if e.dir.membership().Journal != config.ID {
			if err := e.readyToFound(ctx, start); err != nil {
				return err
			}
		}
		if prepare != nil {
			if err := prepare(e.dir.raida); err != nil {
				return err
			}
		}
		if err := e.dir.changeIdentity(func(id *identity) { id.Cluster = Membership{Name: config.Cluster, Journal: config.ID} }); err != nil {
			return err
		}
		return replicated.Found(ctx, config.Stream, func(from replicated.Offset, visit func(log.Piece) error) error {
			return e.events.Pieces(max(start, Offset(from)), replicated.FullBody, func(p log.Piece) error {
				if opts.OnReplay != nil {
					opts.OnReplay(int64(p.End-start), int64(e.events.End()-start))
				}
				return cmp.Or(ctx.Err(), visit(p))
			})
		})
	})
}

// readyToFound refuses a damaged log. It ends a sound one in an epoch of its own, which no other
// survivor of a lost journal has, and leaves no segment open for Close to add to.
func (e *Engine) readyToFound(ctx context.Context, start Offset) error {
	var damage error
	err := e.events.scan(span{start, e.events.End()}, func(*Event, Offset) error { return ctx.Err() }, func(d *Damage) { damage = d })
	if err != nil {
		return err
	} else if damage != nil {
		return fmt.Errorf("%w: found the cluster from another copy, or run beacon repair first, after beacon cluster leave if it is a member", damage)
	}
	err = errors.Join(e.resetIfRestored(), e.retention.confirm(), e.decider.logTime())
	e.events.Seal()
	return errors.Join(err, e.dir.saveIdentity(e.events.End() > 0))
}

// resetIfRestored must come before a store's membership ends.
func (e *Engine) resetIfRestored() error {
	if !e.dir.membership().Restored {
		return nil
	}
	return e.decider.resetCursors()
}

// Leave makes a member's store that is not open a single beacon's, and returns what it was. Its
// cursors stay valid, unless it was Restored. Once it has been opened for writing it cannot join its cluster again.
func Leave(dir string, opts Options) (was Membership, err error) {
	opts.Journal, opts.appendsNothing = nil, true
	err = withoutIndex(dir, opts, func(e *Engine) error {
		was = e.dir.membership()
		if err := e.resetIfRestored(); err != nil {
			return err
		}
		return e.dir.changeIdentity(func(id *identity) { id.Cluster = Membership{} })
	})
	return was, err
}

// download brings a member's log up to the journal's end, before anything is made of it.
func (m *member) download(ctx context.Context) (err error) {
	if m.mirror, err = m.events.Mirror(); err != nil {
		return err
	}
	progress := m.opts.OnReplay
	if progress == nil {
		progress = func(_, _ int64) {}
	}
	err = m.node.Download(ctx, downloader{m}, m.dir.membership().Journal == m.opts.Journal.ID, progress)
	switch {
	case errors.Is(err, replicated.ErrDiverged):
		return fmt.Errorf("%s cannot join the cluster %s: %w. Nothing in it was lost; to join, use an empty directory", m.dir.dir, m.opts.Journal.Cluster, err)
	case errors.Is(err, replicated.ErrShorter) || errors.Is(err, replicated.ErrGone):
		return fmt.Errorf("%w. Keep %s as it is, and found a new cluster from the longest log, as the manual's page on clusters says", err, m.dir.dir)
	case err != nil:
		return err
	}
	if m.dir.membership().Restored {
		if err := m.dir.changeIdentity(func(id *identity) { id.Cluster.Restored = false }); err != nil {
			return err
		}
	}
	return m.dir.checkContents() // The store's id is that of the log that it has now.
}

// downloader is a member that has no projection yet.
type downloader struct{ *member }

func (m *member) End() replicated.Offset { return replicated.Offset(m.events.End()) }

func (m *member) Matches(e replicated.Entry) (bool, error) { return m.mirror.Matches(e.Piece) }

func (d downloader) Apply(entries []replicated.Entry) error {
	config := d.opts.Journal
	err := d.dir.changeIdentity(func(id *identity) {
		if id.Cluster.Journal != config.ID {
			id.ID, id.Cluster.Name, id.Cluster.Journal = 0, config.Cluster, config.ID
		}
	})
	var pieces []log.Piece
	for _, e := range entries {
		if len(e.Data) > 0 {
			pieces = append(pieces, e.Piece)
		}
	}
	if err != nil {
		return err
	}
	return d.mirror.Append(pieces...)
}
