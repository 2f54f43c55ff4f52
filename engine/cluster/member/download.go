package member

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine/cluster/journal"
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
	isMember := dir.Membership().Journal == m.config.ID
	if err := m.node.Download(ctx, downloader{servedLog{m}}, isMember, progress); err != nil {
		return m.withAdvice(err)
	}
	if dir.Membership().Restored {
		if err := dir.ChangeMembership(func(m *Membership) { m.Restored = false }); err != nil {
			return err
		}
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
	default:
		return err
	}
}

// downloader is the journal.Log of a member that has no projection yet.
type downloader struct{ servedLog }

// Apply marks the store as a member before it adds a byte of the cluster's log.
func (d downloader) Apply(entries []journal.Entry) error {
	if err := d.parts.Dir.Join(d.config.Cluster, d.config.ID); err != nil {
		return err
	}
	return d.mirror.Append(piecesOf(entries)...)
}
