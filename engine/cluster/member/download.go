package member

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/datadir"
)

// Download brings the log up to the journal's end. There is no projection yet, so it only copies bytes.
func (m *member) Download(ctx context.Context) (err error) {
	dir := m.parts.Dir
	m.mirror, err = m.parts.Log.Mirror()
	if err != nil {
		return err
	}
	progress := m.parts.Config.OnReplay
	if progress == nil {
		progress = func(_, _ int64) {}
	}
	dir.Space.Check()
	local := &downloader{servedLog: servedLog{m}, purgedBefore: func() (event.Offset, error) { return m.node.PurgedBefore(ctx) }}
	isMember := dir.Membership().Journal == m.config.ID
	if isMember && dir.Membership().Repairing {
		if err := m.discardLogForRepair(ctx, progress); err != nil {
			return m.withAdvice(err)
		}
	}
	if err := m.node.Download(ctx, local, isMember, progress); err != nil {
		return m.withAdvice(err)
	}
	if err := m.forgetDamage(); err != nil {
		return err
	}
	caughtUp := func(m *Membership) {
		m.Restored = false
		m.Repairing = false
	}
	if err := dir.ChangeMembership(caughtUp); err != nil {
		return err
	}
	return dir.CheckLog() // The store takes the id of the log that it has now.
}

func (m *member) withAdvice(err error) error {
	root := m.parts.Dir.Root()
	switch {
	case errors.Is(err, journal.ErrDiverged):
		return fmt.Errorf("%s cannot join the cluster %s: %w. Nothing in it was lost; to join, use an empty directory", root, m.config.Cluster, err)
	case errors.Is(err, journal.ErrShorter), errors.Is(err, journal.ErrGone):
		return fmt.Errorf("%w. Keep %s as it is, and found a new cluster from the longest log, as the manual's page on clusters says", err, root)
	case datadir.IsNoSpace(err):
		return fmt.Errorf("the disk of %s has no room for the cluster's log: %w. Free some, or start this node again once more Tells have expired", root, err)
	default:
		return err
	}
}

// downloader is the journal.Log of a member that has no projection yet.
type downloader struct {
	servedLog
	purgedBefore func() (event.Offset, error)
}

// Apply marks the store as a member before it adds a byte of the cluster's log.
func (d *downloader) Apply(entries []journal.Entry) error {
	if err := d.parts.Dir.Join(d.config.Cluster, d.config.ID); err != nil {
		return err
	}
	space := d.parts.Dir.Space
	pieces := piecesOf(entries)
	for len(pieces) > 0 {
		d.trimIfShort()
		group := leadingGroup(pieces)
		err := space.RetryOnReserve(func() error { return d.mirror.Append(group...) })
		if err != nil {
			return err
		}
		space.NoteAppend(group[len(group)-1].End)
		pieces = pieces[len(group):]
	}
	d.trimIfShort()
	return nil
}

// leadingGroup ends with the first piece that begins a segment, after which the one before can be trimmed.
func leadingGroup(pieces []event.Piece) []event.Piece {
	first := slices.IndexFunc(pieces, event.Piece.BeginsSegment)
	if first < 0 {
		return pieces
	}
	return pieces[:first+1]
}

// trimIfShort removes what has expired in the cluster. A node that was away would otherwise need room
// for all that it has missed before it came to the expiry. After a failure it goes on without that room.
func (d *downloader) trimIfShort() {
	space := d.parts.Dir.Space
	if space.RefusesTells() == nil {
		return
	}
	expired, err := d.purgedBefore()
	if err != nil {
		return
	}
	removed, _ := d.parts.Log.Trim(expired)
	if removed > 0 {
		space.Check()
	}
}
