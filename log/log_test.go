package log

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fixture is a log in memory, with everything that was appended to it.
type fixture struct {
	*Log
	t       *testing.T
	fs      *vfs.MemFS // Nil for the real disk.
	dir     string
	offsets []Offset
	records [][]byte
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, fs: vfs.NewCrashableMem()}
	f.reopen()
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reopen opens the log again without closing it, as after a kill.
func (f *fixture) reopen() {
	f.t.Helper()
	var err error
	opts := Options{SegmentSize: 64 << 10, MaxOpenFiles: 2}
	if f.fs != nil {
		opts.FS = f.fs
	}
	f.Log, err = Open(f.dir, opts)
	must(f.t, err)
}

// batch appends n records of 500 bytes with one sync.
func (f *fixture) batch(n int) {
	f.t.Helper()
	var b Batch
	b.Reset(f.Next())
	for range n {
		record := fmt.Appendf(nil, "%0500d", len(f.records))
		f.offsets = append(f.offsets, b.Add(record))
		f.records = append(f.records, record)
	}
	must(f.t, f.Append(&b, []byte("state")))
}

func (f *fixture) overwrite(at Offset, b []byte) {
	f.t.Helper()
	s, _ := f.find(at)
	file, err := f.fs.OpenReadWrite(s.name(), vfs.WriteCategoryUnspecified)
	must(f.t, err)
	_, err = file.WriteAt(b, int64(at-s.base))
	must(f.t, errors.Join(err, file.Close()))
}

// want checks that Scan and Read give every record but the lost ones, and returns the damage.
func (f *fixture) want(lost ...int) (damage []*Damage) {
	f.t.Helper()
	scanned := map[Offset][]byte{}
	must(f.t, f.Scan(0, f.End(), func(at, _ Offset, record []byte) error {
		scanned[at] = bytes.Clone(record)
		return nil
	}, func(d *Damage) { damage = append(damage, d) }))
	for i, at := range f.offsets {
		want := f.records[i]
		if slices.Contains(lost, i) {
			want = nil
		}
		read, _, err := f.Read(at, len(f.records[i]), nil)
		if !bytes.Equal(scanned[at], want) || !bytes.Equal(read, want) || (err == nil) != (want != nil) {
			f.t.Fatalf("record %d: scanned %d bytes, read %d (%v), want %d", i, len(scanned[at]), len(read), err, len(want))
		}
	}
	if len(scanned) != len(f.offsets)-len(lost) {
		f.t.Fatalf("scanned %d records, want %d", len(scanned), len(f.offsets)-len(lost))
	}
	return damage
}

func (f *fixture) wantDamage(spans int, lost ...int) []*Damage {
	f.t.Helper()
	damage := f.want(lost...)
	if len(damage) != spans {
		f.t.Fatalf("damage %v, want it in %d spans", damage, spans)
	}
	return damage
}

func TestAppendedRecordsSurvivePowerLoss(t *testing.T) {
	f := newFixture(t)
	for range 60 {
		f.batch(9)
	}
	f.fs = f.fs.CrashClone(vfs.CrashCloneCfg{})
	f.reopen()
	f.wantDamage(0)
	if n := len(f.Segments()); n < 4 {
		t.Fatalf("%d segments, want several", n)
	}
}

func TestHoleInTheLastBatchIsATornTail(t *testing.T) {
	f := newFixture(t)
	f.batch(2)
	f.batch(3)
	f.overwrite(f.offsets[3], make([]byte, 100))
	f.reopen()
	f.wantDamage(0, 3, 4)
	if f.Torn() == nil || f.End() != f.offsets[3] {
		t.Fatalf("the log ends at %d with %v cut, want it cut at %d", f.End(), f.Torn(), f.offsets[3])
	}
	f.offsets, f.records = f.offsets[:3], f.records[:3]
	f.batch(1)
	f.reopen()
	f.wantDamage(0)
}

type failingSync struct{ vfs.File }

func (failingSync) SyncData() error { return errors.New("the sync failed") }

// A refused batch stays in its file, and the next segment takes its offsets. When that segment is
// lost, only the header of the one after it says where the first one ended.
func TestRefusedBatchDoesNotStandInForAMissingSegment(t *testing.T) {
	f := newFixture(t)
	f.batch(2)
	var refused Batch
	refused.Reset(f.Next())
	for range 30 {
		refused.Add(make([]byte, 500))
	}
	f.writer.file = failingSync{f.writer.file}
	if f.Append(&refused, nil) == nil {
		t.Fatal("a batch was accepted without a sync")
	}
	f.batch(2)
	f.Seal()
	f.batch(1)
	must(t, f.fs.Remove(f.Segments()[1].Name))
	f.reopen()
	f.wantDamage(1, 2, 3)
}

func TestHoleBeforeALaterBatchOrACleanCloseIsDamage(t *testing.T) {
	for name, follow := range map[string]func(*fixture){
		"batch": func(f *fixture) { f.batch(1) },
		"close": func(f *fixture) { must(f.t, f.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.batch(3)
			follow(f)
			f.overwrite(f.offsets[1]+5, []byte{0xff})
			f.reopen()
			if d := f.wantDamage(1, 1)[0]; d.From != f.offsets[1] || d.To != f.offsets[2] {
				t.Fatalf("damage is %v, want exactly record 1", d)
			}
		})
	}
}

func TestFrameCopiedIntoARecordIsNotAFrame(t *testing.T) {
	f := newFixture(t)
	f.batch(1)
	var genuine, b Batch
	genuine.Reset(f.offsets[0])
	genuine.Add(f.records[0])
	genuine.sign(f.writer.segment.salt)
	b.Reset(f.Next())
	carrier := b.Add(genuine.frames)
	must(t, f.Append(&b, nil))
	f.batch(1)
	f.overwrite(carrier, []byte("junk"))
	f.wantDamage(1)
}

func TestEitherCopyOfTheHeaderSuffices(t *testing.T) {
	for _, at := range []Offset{0, headerSize} {
		f := newFixture(t)
		f.batch(3)
		f.overwrite(at, make([]byte, headerSize))
		f.reopen()
		f.wantDamage(1)
	}
}

func TestMissingSegmentIsReportedUntilDropped(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.batch(2)
		f.Seal()
	}
	name := f.Segments()[1].Name
	must(t, f.fs.Remove(name))
	f.reopen()
	damage := f.wantDamage(1, 2, 3)
	if damage[0].File != name {
		t.Fatalf("damage is %v, want %s named", damage[0], name)
	}
	must(t, f.Drop(damage))
	f.reopen()
	f.wantDamage(0, 2, 3)
}

func TestEachOpeningIsAnEpochThatEndsAtItsLastRecord(t *testing.T) {
	f := newFixture(t)
	f.batch(1)
	first, _ := f.EpochAt(f.offsets[0])
	f.reopen()
	if _, held := f.EpochAt(f.End()); held {
		t.Fatal("the offset after the last record has an epoch")
	}
	f.batch(1)
	again, _ := f.EpochAt(f.offsets[0])
	if second, _ := f.EpochAt(f.offsets[1]); again != first || second == first {
		t.Fatalf("epochs %x then %x and %x, want the old record's kept and a new one", first, again, second)
	}
}

func TestCompressionKeepsEveryOffset(t *testing.T) {
	f := newFixture(t)
	for range 40 {
		f.batch(9)
	}
	segments := f.Segments()
	for i, s := range segments {
		done, err := f.Compress(t.Context(), s.Base)
		must(t, err)
		if done != (i < len(segments)-1) {
			t.Fatalf("segment %d of %d: compressed is %v", i, len(segments), done)
		}
	}
	f.wantDamage(0)
	f.reopen()
	f.wantDamage(0)
	names, _ := f.fs.List("")
	if packed := f.Segments()[0]; len(names) != len(segments) || packed.Size*2 > segments[0].Size {
		t.Fatalf("files %v, the first of %d bytes from %d", names, packed.Size, segments[0].Size)
	}
	f.overwrite(dataStart, make([]byte, 16)) // The first copy of the block table.
	f.reopen()
	f.wantDamage(0)
}

func TestPinnedFilesOutlastTrimming(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.batch(1)
		f.Seal()
	}
	trim := func(wantFiles int) {
		t.Helper()
		_, err := f.Trim(f.End())
		must(t, err)
		names, _ := f.fs.List("")
		if len(names) != wantFiles {
			t.Fatalf("files %v, want %d", names, wantFiles)
		}
	}
	_, _, unpin := f.Pin()
	trim(3)
	if _, _, err := f.Read(f.offsets[0], 500, nil); !errors.Is(err, ErrTrimmed) {
		t.Fatalf("reading a trimmed record: %v", err)
	}
	unpin()
	trim(1)
}

func TestClosedLogLeavesItsDirectoryAlone(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.batch(1)
		f.Seal()
	}
	must(t, f.Close())
	before := f.fs.String()
	var b Batch
	b.Reset(f.Next())
	b.Add([]byte("late"))
	_, trimErr := f.Trim(f.End())
	_, compressErr := f.Compress(t.Context(), 0)
	_, _, readErr := f.Read(f.offsets[0], 500, nil)
	for call, err := range map[string]error{
		"Append": f.Append(&b, nil), "Trim": trimErr, "Compress": compressErr, "Drop": f.Drop(nil),
		"Read": readErr, "CheckFiles": f.CheckFiles(func(*Damage) {}),
	} {
		if !errors.Is(err, errClosed) {
			t.Errorf("%s: %v, want errClosed", call, err)
		}
	}
	must(t, f.Close())
	if f.fs.String() != before {
		t.Fatalf("the files are now\n%swant\n%s", f.fs, before)
	}
}

func TestNewerSegmentFormatIsRefused(t *testing.T) {
	f := newFixture(t)
	f.batch(1)
	h := f.writer.segment.encode(rawFormat)[:headerSize-crc32.Size]
	be.PutUint16(h[len(magic):], uint16(newestFormat+1))
	f.overwrite(0, appendChecksum(h))
	if _, err := Open("", f.opts); !errors.Is(err, ErrNewerFormat) {
		t.Fatalf("Open: %v", err)
	}
}
