package member

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	. "github.com/beacon/beacon/engine/internal/enginetest"
)

// backups is a backup that moves to the disk of whichever node updates it.
type backups struct {
	t    *testing.T
	disk vfs.FS // That has it now.
}

func (b *backups) moveTo(disk vfs.FS) {
	if b.disk != nil && b.disk != disk {
		_, err := vfs.Clone(b.disk, disk, "backup", "backup")
		Must(b.t, err)
		Must(b.t, b.disk.RemoveAll("backup"))
	}
	b.disk = disk
}

func (b *backups) update(from *Beacon) (backup.Report, error) {
	b.moveTo(from.Opts.FS)
	source, release, err := backup.Pin(from.Engine)
	Must(b.t, err)
	defer release()
	return backup.Update(b.t.Context(), "data", source, "backup", backup.Options{FS: b.disk})
}

func (b *backups) mustUpdate(from *Beacon) backup.Report {
	b.t.Helper()
	report, err := b.update(from)
	Must(b.t, err)
	return report
}

// restore returns a new disk with the store on it.
func (b *backups) restore(opts backup.Options) vfs.FS {
	b.t.Helper()
	opts.FS = newDisk()
	b.moveTo(opts.FS)
	_, err := backup.Restore(b.t.Context(), "backup", "data", opts)
	Must(b.t, err)
	return opts.FS
}

func TestSoundRestoreOfADamagedMembersBackupIsNotMarkedAsDamaged(t *testing.T) {
	inCluster(t, smallSegments, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := b.Send(Bob, 300)
		copies := backups{t: t}
		copies.mustUpdate(b.Beacon)
		b.Overwrite(b.Segments()[1], inARecord, []byte("garbage"))
		WantErr(t, b.Read(OfBob, new(engine.Page)), errDamaged)
		copies.mustUpdate(b.Beacon)

		disk := copies.restore(backup.Options{})
		identity, err := disk.Open("data/STORE")
		Must(t, err)
		defer identity.Close()
		text, err := io.ReadAll(identity)
		Must(t, err)
		Equal(t, "the mark of damage", strings.Contains(string(text), "damaged"), false)
		sent = append(sent, a.Send(Bob, 1)...)
		c.join(disk).Want(OfBob, sent...)
	})
}

// With the cursors kept, the log is still the start of the journal's, and nothing else keeps it out.
func TestStoreThatWasTakenBackJoinsNoClusterButFoundsOne(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, _, _ *node) {
		sent := a.Send(Bob, 1)
		time.Sleep(time.Second)
		before := backup.Moment{Time: time.Now()}
		time.Sleep(time.Second)
		a.MustBlock(engine.Block{Sender: Alice})
		copies := backups{t: t}
		copies.mustUpdate(a.Beacon)

		opts := a.Opts
		opts.FS = copies.restore(backup.Options{Until: &before, KeepCursors: true})
		opts.Journal = Journal(c.config(new(node)))
		rejoined, err := engine.Open(t.Context(), "data", opts)
		if err == nil {
			Must(t, rejoined.Close())
		}
		if err == nil || !strings.Contains(err.Error(), "taken back in time") {
			t.Fatalf("the store rejoins: %v", err)
		}

		again := &testCluster{t: t}
		again.found(opts.FS).Restart()
		again.wantEverywhere(append(sent, again.join(newDisk()).Send(Bob, 1)...)...)
	})
}

// stopped opens a stopped node's store as the verbs do.
func (n *node) stopped() *Beacon {
	return OpenIn(n.T, "data", engine.Options{FS: n.Opts.FS, ReadOnly: true})
}

func TestBackupFromAStandbyHasTheTellsThatHadYetToReachIt(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		sent := a.Send(Bob, 3)
		time.Sleep(time.Second) // Its next read is lost too.
		sent = append(sent, a.Send(Bob, 1)...)
		b.link.Cut.Store(false)
		copies := backups{t: t}
		began := time.Now()
		report := copies.mustUpdate(b.Beacon)
		Equal(t, "the warnings", len(report.Warnings), 0)
		Equal(t, "the backup's time", report.Began.Sub(began), 0)
		OpenIn(t, "data", engine.Options{FS: copies.restore(backup.Options{}), ReadOnly: true}).Want(OfBob, sent...)
	})
}

func TestNodeThatIsBehindNeitherClaimsToBeCurrentNorSetsABackupBack(t *testing.T) {
	for name, leaveBehind := range map[string]func(*node) *Beacon{
		"cut off": func(n *node) *Beacon {
			n.link.Cut.Store(true)
			return n.Beacon
		},
		"stopped": func(n *node) *Beacon {
			Must(n.T, n.Close())
			return n.stopped()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
				sent := b.Send(Bob, 1)
				behind := leaveBehind(b)
				time.Sleep(time.Second)
				missedAt := time.Now()
				sent = append(sent, a.Send(Bob, 1)...)

				copies := backups{t: t}
				report := copies.mustUpdate(behind)
				Equal(t, "the backup is as of before the Tell that it lacks", report.Began.Before(missedAt), true)
				Equal(t, "it warns", strings.Contains(strings.Join(report.Warnings, ""), "behind"), true)

				copies.mustUpdate(a.Beacon)
				if report, err := copies.update(behind); err == nil || !strings.Contains(err.Error(), "behind") {
					t.Fatalf("an update from behind: %v, %q", err, report.Warnings)
				}
				OpenIn(t, "data", engine.Options{FS: copies.restore(backup.Options{}), ReadOnly: true}).Want(OfBob, sent...)
			})
		})
	}
}

func TestUpdateThatAnotherNodesHasOvertakenIsRefused(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.Send(Bob, 1)
		source, release, err := backup.Pin(b.Engine)
		Must(t, err)
		defer release()
		a.Send(Bob, 1)
		copies := backups{t: t}
		copies.mustUpdate(a.Beacon)
		copies.moveTo(b.Opts.FS)
		_, err = backup.Update(t.Context(), "data", source, "backup", backup.Options{FS: b.Opts.FS})
		WantErr(t, err, engine.ErrBehind)
	})
}

func TestStoppedNodeOfAnEarlierClusterLeavesTheBackupOfTheNewOneAlone(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.Send(Bob, 1)
		Must(t, b.Close())
		a.Restart()
		a.Send(Bob, 1)
		Must(t, a.Close())
		again := &testCluster{t: t}
		copies := backups{t: t}
		copies.mustUpdate(again.found(b.Opts.FS).Beacon)
		_, err := copies.update(a.stopped())
		Equal(t, "the update is refused", err != nil, true)
	})
}
