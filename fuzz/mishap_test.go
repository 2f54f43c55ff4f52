package fuzz

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
)

const day = 24 * time.Hour

func (r *rig) wantRefusedStart(texts ...string) {
	r.t.Helper()
	e, err := engine.Open(r.t.Context(), dataDir, r.options())
	if err == nil {
		_ = e.Close()
		r.t.Fatal("the store opened")
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			r.t.Fatalf("the refusal lacks %q: %v", text, err)
		}
	}
}

// mountLog puts the log of an image in the place of the store's.
func (r *rig) mountLog(from disk.Image) {
	r.disk.Delete(dataDir + "/log")
	r.disk.Put(dataDir+"/log/lost+found/#12", nil)
	for name, contents := range from {
		if strings.HasPrefix(name, dataDir+"/log/") {
			r.disk.Put(name, contents)
		}
	}
}

func TestEmptyOrForeignLogIsRefusedUntilAskedFor(t *testing.T) {
	other := newRig(t)
	other.publish(1)
	other.stop()
	r := newRig(t)
	r.publish(3)
	r.crash(disk.PowerLoss)
	ours := r.disk.Image()

	r.mountLog(nil)
	r.wantRefusedStart("log is empty", "delete "+dataDir+"/STORE")
	r.mountLog(other.disk.Image())
	r.wantRefusedStart("another store's")
	r.mountLog(ours)
	r.start()
	r.wantLost()

	r.stop()
	r.mountLog(nil)
	r.disk.Delete(dataDir + "/STORE")
	r.start()
	r.wantLost(0, 1, 2)
	r.publish(1)
	r.stop()
	r.mountLog(ours) // The old disk comes back, and would hide what was accepted since.
	r.wantRefusedStart("another store's")
}

// The file system has bytes to spare, but gives us none of them.
func TestRefusalLastsWhileInodesOrAQuotaAreSpent(t *testing.T) {
	for _, spent := range []disk.Kind{disk.Create, disk.Write} {
		r := newRig(t)
		r.publish(1)
		r.age(0) // Now the reaper has nothing to expire, and no reason to give up the ballast.
		r.disk.Inject(func(op disk.Op) disk.Fault {
			if op.Kind == spent {
				return disk.NoSpace
			}
			return disk.None
		})
		for full := false; !full; {
			full = r.tryPublish() != nil
		}
		for range 3 {
			_ = r.Upkeep()
			if refusal := r.Stats().Refusal; !errors.Is(refusal, engine.ErrDisk) {
				t.Fatalf("with every %s refused, the forecast is %v", spent, refusal)
			}
		}
		r.disk.Inject(nil)
		r.age(0)
		must(t, r.Stats().Refusal)
		r.publish(1)
		r.wantLost()
	}
}

type sizelessFS struct{ vfs.FS }

func (sizelessFS) GetDiskUsage(string) (vfs.DiskUsage, error) { return vfs.DiskUsage{}, nil }

func TestFileSystemThatReportsNoSizeIsNotFull(t *testing.T) {
	r := newRig(t, func(o *engine.Options) { o.MinFreeDisk = 1 << 30 })
	r.stop()
	opts := r.options()
	opts.FS = sizelessFS{opts.FS}
	var err error
	r.Engine, err = engine.Open(t.Context(), dataDir, opts)
	must(t, err)
	r.publish(1)
	must(t, r.Stats().Refusal)
}
