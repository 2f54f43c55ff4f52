package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/log"
)

func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openMirror(t *testing.T, fs vfs.FS) (*log.Log, *log.Mirror) {
	t.Helper()
	l := got(log.Open("", log.Options{FS: fs, SegmentSize: 64 << 10}))
	t.Cleanup(func() { _ = l.Close() })
	return l, got(l.Mirror())
}

// contents lists a log's records with their offsets and epochs, and its damage.
func contents(t *testing.T, l *log.Log) (lines []string) {
	t.Helper()
	err := l.Scan(0, l.End(), func(at, _ log.Offset, record []byte) error {
		epoch, _ := l.EpochAt(at)
		lines = append(lines, fmt.Sprintf("%d %x %s", at, epoch, bytes.TrimSpace(record)))
		return nil
	}, func(d *log.Damage) { lines = append(lines, d.Error()) })
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func makePieces(t *testing.T, count int) (*log.Log, []log.Piece) {
	l, m := openMirror(t, vfs.NewMem())
	var pieces []log.Piece
	for i := range count {
		if i%50 == 0 {
			m.NewEpoch()
		}
		var b log.Batch
		b.Reset(m.Next())
		for j := range 1 + i%3 {
			b.Add(fmt.Appendf(nil, "%1500d.%d", i, j))
		}
		pieces = append(pieces, got(m.MakePiece(&b, []byte("state"))))
		if err := m.Append(pieces[i]); err != nil {
			t.Fatal(err)
		}
	}
	return l, pieces
}

func TestMirrorsAgreeThroughPowerLossAndFailedWrites(t *testing.T) {
	original, pieces := makePieces(t, 120)
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		disk := vfs.NewCrashableMem()
		for done := 0; done < len(pieces); {
			var crashed *vfs.MemFS
			opened := false
			l, m := openMirror(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if !opened || op.Kind != errorfs.OpFileSyncData || random.IntN(3) > 0 {
					return nil
				}
				if random.IntN(2) == 0 && crashed == nil {
					crashed = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random})
				}
				return errorfs.ErrInjected
			})))
			opened = true
			if done > 0 && l.End() < pieces[done-1].End {
				t.Fatalf("seed %d: the log ends at %d, and %d was durable", seed, l.End(), pieces[done-1].End)
			}
			for i := 0; i < 3 && crashed == nil; i++ {
				next := min(done+1+random.IntN(15), len(pieces))
				if m.Append(pieces[max(0, done-2):next]...) == nil {
					done = next
				}
			}
			_ = l.Close()
			if crashed != nil {
				disk = crashed
			}
		}
		if l, _ := openMirror(t, disk); !slices.Equal(contents(t, l), contents(t, original)) {
			t.Fatalf("seed %d: the logs differ", seed)
		}
	}
}

func TestMirrorTellsItsOwnPiecesFromAnotherLogs(t *testing.T) {
	_, own := makePieces(t, 5)
	_, other := makePieces(t, 5)
	l, m := openMirror(t, vfs.NewMem())
	for i := range own {
		if err := m.Append(own[i]); err != nil {
			t.Fatalf("append piece %d: %v", i, err)
		}
		matchesOwn := got(m.Matches(own[i]))
		matchesOther := got(m.Matches(other[i]))
		if !matchesOwn || matchesOther {
			t.Fatalf("piece %d: its own matches: %t, the other log's matches: %t", i, matchesOwn, matchesOther)
		}
	}
	var b log.Batch
	b.Reset(l.Next())
	b.Add([]byte("a fork"))
	if err := l.Append(&b, nil); err == nil {
		t.Fatal("a mirror appended a batch of its own")
	}
}

func TestCopyKeepsOffsetsAndDroppedDamageAndRefusesOtherDamage(t *testing.T) {
	dir := t.TempDir()
	for run := range 4 {
		l := got(log.Open(dir, log.Options{}))
		for i := range 20 {
			var b log.Batch
			b.Reset(l.Next())
			b.Add(fmt.Appendf(nil, "%500d.%d", run, i))
			if err := l.Append(&b, nil); err != nil {
				t.Fatal(err)
			}
		}
		_ = l.Close()
	}
	names := got(filepath.Glob(filepath.Join(dir, "*.seg")))
	garbled := got(os.ReadFile(names[0]))
	garbled[10000]++
	if err := errors.Join(os.WriteFile(names[0], garbled, 0o600), os.Remove(names[2])); err != nil {
		t.Fatal(err)
	}
	l := got(log.Open(dir, log.Options{}))
	defer l.Close()
	disk := vfs.NewMem()
	copied, m := openMirror(t, disk)
	copyAll := func() error { return l.Pieces(0, 777, func(p log.Piece) error { return m.Append(p) }) }
	if _, ok := errors.AsType[*log.Damage](copyAll()); !ok {
		t.Fatal("damage was copied")
	}
	var damage []*log.Damage
	_ = l.Scan(0, l.End(), func(_, _ log.Offset, _ []byte) error { return nil }, func(d *log.Damage) { damage = append(damage, d) })
	if err := errors.Join(l.Drop(damage), copyAll(), copied.Close()); err != nil {
		t.Fatal(err)
	}
	copied, _ = openMirror(t, disk)
	if !slices.Equal(contents(t, copied), contents(t, l)) || copied.End() != l.End() {
		t.Fatalf("the copy holds %q, want %q", contents(t, copied), contents(t, l))
	}
}
