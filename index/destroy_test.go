package index

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/qmail"
)

func TestDestroyKeepsALinkedDirectoryAndWhatIsNotOurs(t *testing.T) {
	volume, dir := t.TempDir(), filepath.Join(t.TempDir(), "index")
	must(t, os.Symlink(volume, dir))
	must(t, os.Mkdir(filepath.Join(volume, "lost+found"), 0))
	foreign := []string{".keep", "lost+found", "notes.txt"}
	must(t, os.WriteFile(filepath.Join(volume, foreign[0]), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(volume, foreign[2]), nil, 0o600))
	for range 2 {
		x, err := Open(dir, Options{})
		must(t, err)
		if x.Checkpoint().End != 0 {
			t.Fatal("a destroyed index came back")
		}
		fill(t, x, 10, 1)
		must(t, x.Close())
		must(t, Destroy(vfs.Default, dir))
		left, err := vfs.Default.List(dir)
		must(t, err)
		slices.Sort(left)
		if !slices.Equal(left, foreign) || Exists(vfs.Default, dir) {
			t.Fatalf("%v are left, want %v", left, foreign)
		}
	}
}

func TestInterruptedDestroyLeavesAllOrNothing(t *testing.T) {
	for at, interrupted := int32(0), true; interrupted; at++ {
		fs := vfs.NewCrashableMem()
		x := open(t, fs, 100)
		fill(t, x, 300, 1)
		must(t, x.Close())
		interrupted = Destroy(errorfs.Wrap(fs, errorfs.ErrInjected.If(errorfs.OnIndex(at+1))), "index") != nil
		x = open(t, fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(uint64(at), 0))}), 100)
		var l Listing
		must(t, x.List(&Query{Mailbox: qmail.Mailbox{}, Limit: 300}, &l))
		end := x.Checkpoint().End
		gone := end == 0 && l.Total == 0
		spared := interrupted && end == 301 && len(l.Matches) == 300
		if !gone && !spared {
			t.Fatalf("after operation %d the index has %d Tells up to offset %d", at, l.Total, end)
		}
		must(t, x.Close())
	}
}
