package log

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func openInMemory(t *testing.T, fs vfs.FS) *Log {
	l, err := Open("", Options{FS: fs})
	must(t, err)
	return l
}

func writeAt(t *testing.T, fs vfs.FS, name string, position int64, b []byte) {
	f, err := fs.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = f.WriteAt(slices.Clone(b), position)
	must(t, errors.Join(err, f.Close()))
}

func TestCompressionKeepsEveryByteOfAnySegment(t *testing.T) {
	fs, source := vfs.NewMem(), newTraffic(true)
	l := openInMemory(t, fs)
	fill(t, l, source, 100<<10)
	var b Batch
	b.Reset(l.Next())
	for _, size := range []int{0, 1, 3, 4, 5, blockSize - 13, blockSize - 12, blockSize - 11, 3 * blockSize, maxRecordSize, 0} {
		b.Add(source.noise(nil, size))
	}
	for range 1000 {
		b.Add(nil)
	}
	must(t, l.Append(&b, nil))
	fill(t, l, source, l.End()+50<<10)
	name, end := l.newest().name(), l.End()
	writeAt(t, fs, name, 20<<10, make([]byte, 3*blockSize))
	writeAt(t, fs, name, 50<<10, source.noise(nil, 5000))
	writeAt(t, fs, name, int64(end)-7, []byte("damaged"))

	var raw bytes.Buffer
	must(t, l.CopyRaw(&raw, dataStart, end))
	compressAll(t, l)
	l = openInMemory(t, fs)
	if !l.Segments()[0].Compressed {
		t.Fatal("the segment was not compressed")
	}
	for range 300 {
		from := source.IntN(raw.Len())
		to := min(from+source.IntN(3*blockSize), raw.Len())
		var got bytes.Buffer
		must(t, l.CopyRaw(&got, dataStart+Offset(from), dataStart+Offset(to)))
		if !bytes.Equal(got.Bytes(), raw.Bytes()[from:to]) {
			t.Fatalf("bytes %d to %d have changed", from, to)
		}
	}
}

// The limits are what zstd makes of the same traffic in blocks of 16 KiB.
func TestRecordsThatDecodeAloneTakeNoMoreRoomThanBlocks(t *testing.T) {
	for varied, limit := range map[bool]float64{false: 203, true: 218} {
		l := openInMemory(t, vfs.NewMem())
		tells := fill(t, l, newTraffic(varied), 4<<20)
		compressAll(t, l)
		if size := bytesEach(l, tells); size > limit {
			t.Errorf("varied %t: %.1f bytes for a Tell, want at most %.0f", varied, size, limit)
		}
	}
}

func TestBadByteInACompressedSegmentCostsOnlyItsNeighbours(t *testing.T) {
	fs, source := vfs.NewMem(), newTraffic(true)
	l := openInMemory(t, fs)
	fill(t, l, source, 48<<10)
	compressAll(t, l)
	name := l.Segments()[0].Name
	f, err := fs.Open(name)
	must(t, err)
	table, err := readBlockTable(f, stencilFormat)
	must(t, err)
	good, err := io.ReadAll(f)
	must(t, err)

	// All of one block's list of chunks, and a sample of everything else.
	block, _ := table.extent(3)
	blocksEnd := int64(len(good)) - 8 - (table.firstBlock - dataStart)
	for position := int64(dataStart); position < int64(len(good)); position++ {
		inHeads := block <= position && position <= block+64
		inLead := position <= dataStart+tableLeadSize || position >= int64(len(good))-tableLeadSize
		if !inHeads && !inLead && source.IntN(100) > 0 {
			continue
		}
		writeAt(t, fs, name, position, []byte{good[position] ^ byte(1+source.IntN(255))})
		var damage []*Damage
		must(t, openInMemory(t, fs).Scan(0, l.End(), func(_, _ Offset, _ []byte) error { return nil }, func(d *Damage) { damage = append(damage, d) }))
		inTable := position < table.firstBlock || position >= blocksEnd
		if len(damage) > 0 && (inTable || damage[len(damage)-1].To-damage[0].From > 3*blockSize) {
			t.Fatalf("a bad byte at %d gives %v", position, damage)
		}
		writeAt(t, fs, name, position, good[position:position+1])
	}
}

func TestTornBatchIsCutHoweverFarFromTheEndItStarts(t *testing.T) {
	for name, hole := range map[string]int{"at its start": 10, "over all of its end": 2 << 20} {
		fs := vfs.NewMem()
		l := openInMemory(t, fs)
		fill(t, l, newTraffic(false), 600<<10)
		var b Batch
		b.Reset(l.Next())
		b.Add([]byte("whole"))
		torn := b.End()
		for range 1500 {
			b.Add(bytes.Repeat([]byte{7}, 1000))
		}
		must(t, l.Append(&b, nil))
		writeAt(t, fs, l.newest().name(), int64(torn), make([]byte, hole))
		if end := openInMemory(t, fs).End(); end != torn {
			t.Errorf("with a hole %s the log ends at %d, want %d", name, end, torn)
		}
	}
}

func TestFrameWhoseChecksumIsZeroIsFoundAfterZeros(t *testing.T) {
	for zeros := range 40 {
		at := Offset(dataStart + zeros)
		var b Batch
		b.Reset(at)
		b.Add(make([]byte, 4))
		// Run the checksum backwards from zero, to find the four bytes that lead there.
		register := ^uint32(0)
		for range 32 {
			register = (register^register>>31*crc32.Castagnoli)<<1 | register>>31
		}
		register ^= ^frame(b.frames[:frameHeaderSize]).checksum(0, at)
		copy(b.frames[frameHeaderSize:], []byte{byte(register), byte(register >> 8), byte(register >> 16), byte(register >> 24)})

		file := append(make([]byte, at), b.frames...)
		position, f, err := newWalker(bytes.NewReader(file), header{}, dataStart, int64(len(file))).next()
		must(t, err)
		if f == nil || position != int64(at) {
			t.Fatalf("after %d zeros the frame was not found", zeros)
		}
	}
}

// shrinkingFile is cut to nothing after its first read.
type shrinkingFile struct{ contents []byte }

func (f *shrinkingFile) ReadAt(b []byte, position int64) (int, error) {
	r := bytes.NewReader(f.contents)
	f.contents = nil
	return r.ReadAt(b, position)
}

func TestWalkEndsWhereAFileIsCutShortUnderIt(t *testing.T) {
	var b Batch
	b.Reset(dataStart)
	b.Add(make([]byte, 2*walkerReadBytes)) // Its header and its record take a read each.
	b.sign(0)
	contents := append(make([]byte, dataStart), b.frames...)
	_, f, err := newWalker(&shrinkingFile{contents}, header{}, dataStart, int64(len(contents))).next()
	if f != nil || err != nil {
		t.Fatalf("got a frame of %d bytes and %v, want neither", len(f), err)
	}
}
