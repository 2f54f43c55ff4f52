package main

import (
	"context"
	"io"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/member"
	"github.com/beacon/beacon/server/admin"
)

type rebuildVerb struct {
	storeFlags
	KeepCursors bool `help:"Leave earlier cursors valid."`
}

func (*rebuildVerb) Help() string {
	return `The beacon must be stopped. Tells and acks survive. Earlier cursors get cursor_expired, so that each client catches up on whatever a wrong index hid from it. After an interruption the next start finishes the work. On a node of a cluster, the cursors expire on all nodes when this one next starts.

Examples:

    beacon rebuild --data /var/lib/beacon
    beacon rebuild --data /var/lib/beacon --keep-cursors`
}

func (v *rebuildVerb) Run(ctx context.Context) error {
	if err := v.checkStore(); err != nil {
		return err
	}
	bar := newByteBar("rebuilding")
	err := engine.Rebuild(ctx, v.dir(), engine.Options{OnReplay: bar.set, Logger: warningLogger()}, v.KeepCursors)
	bar.clear()
	r := rebuildReport{CursorsKept: v.KeepCursors, isMember: v.isMember()}
	if err == nil {
		r.storeCounts, err = v.count(ctx)
	}
	if err != nil {
		return interrupted(ctx, err, "the store is usable, and the next start finishes its index")
	}
	return printReport(r, v.JSON)
}

type storeCounts struct {
	Mailboxes int64 `json:"mailboxes"`
	Tells     int64 `json:"tells"`
}

func (c storeCounts) String() string {
	return countOf(c.Tells, "Tell") + " in " + countOf(c.Mailboxes, "mailbox")
}

func (f *storeFlags) count(ctx context.Context) (c storeCounts, err error) {
	err = f.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) error {
		s, err := store.Summary(ctx)
		c = storeCounts{s.Mailboxes, s.Tells}
		return err
	})
	return c, err
}

// isMember reports whether the store belongs to a cluster. Opening it says what is wrong with one that cannot tell.
func (f *storeFlags) isMember() bool {
	membership, _ := member.ReadMembership(f.dir())
	return membership.Journal != ""
}

type rebuildReport struct {
	storeCounts
	CursorsKept bool `json:"cursors_kept"`
	isMember    bool
}

func (r rebuildReport) describe(w io.Writer) {
	printRow(w, "Rebuilt the index: %s.", r.storeCounts)
	switch {
	case r.CursorsKept:
		printRow(w, "Earlier cursors stay valid.")
	case r.isMember:
		printRow(w, "Earlier cursors expire on all nodes when this one next starts, so each client catches up once.")
	default:
		printRow(w, "Earlier cursors have expired, so each client catches up once.")
	}
}
