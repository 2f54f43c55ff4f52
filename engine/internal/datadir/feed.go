package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/log"
)

// followInterval is how often a follower of a stopped store looks whether somebody has opened it.
const followInterval = 50 * time.Millisecond

// ErrStoppedMember is event.ErrBehind for a member's store that is read without its cluster.
var ErrStoppedMember = fmt.Errorf("%w: it is not running", event.ErrBehind)

// ReadFeed visits the durable events in the files of the store at dir, without taking its lock. With
// feed.Follow it then waits until the log changes.
func ReadFeed(ctx context.Context, dir string, feed event.Feed, visit func(*event.Event) error) error {
	f := folder{cmp.Or(feed.FS, vfs.Default), dir}
	reader := event.NewFeedReader(feed, visit, ctx.Err)
	stored, _ := f.readIdentity() // A log can be read without it.
	isMember := stored.Cluster.Journal != ""
	if isMember && feed.OnWarning != nil {
		feed.OnWarning(ErrStoppedMember)
	}
	for {
		before := f.logFingerprint()
		err := f.readDurableEvents(reader, isMember)
		if errors.Is(err, ErrStoppedMember) && feed.Follow {
			err = nil // The position's event comes once the member runs.
		}
		if errors.Is(err, fs.ErrNotExist) && f.logFingerprint() != before {
			continue // A beacon has started, and removed a segment.
		}
		if err != nil || !feed.Follow {
			return err
		}
		return f.awaitLogChange(ctx, before)
	}
}

func (f folder) logFingerprint() string { return log.Fingerprint(f.fs, f.Path(LogDir)) }

func (f folder) readDurableEvents(reader *event.FeedReader, isMember bool) error {
	// The log of an unfinished restore may have events that it has yet to cut off.
	if err := f.checkNotRestoring(); err != nil {
		return err
	}
	l, err := log.OpenDurable(f.fs, f.Path(LogDir))
	if err != nil {
		return err
	}
	defer l.Close()
	events := event.NewQuietLog(l)
	after := reader.After()
	if isMember && after > 0 && after >= events.End() {
		return fmt.Errorf("%w, and its log ends before the position; start it, or ask another node", ErrStoppedMember)
	}
	if err := reader.Seek(events); err != nil {
		return err
	}
	return reader.Read(events, events.End())
}

func (f folder) awaitLogChange(ctx context.Context, fingerprint string) error {
	for f.logFingerprint() == fingerprint {
		time.Sleep(followInterval)
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
