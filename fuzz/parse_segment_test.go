package fuzz

import (
	"bytes"
	cryptorand "crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/log"
)

// FuzzSegment writes over part of one segment and perhaps cuts it short. It works out from the bytes
// that changed what the log promises for each record, and holds a scan and a read to that.
//
// With signed, both copies of the header become the first, with a checksum that fits. No fault does
// that, but it has the log believe any values of the header's fields.
func FuzzSegment(f *testing.F) {
	written := writeLog(f)
	addSegmentSeeds(f, written)
	f.Fuzz(func(t *testing.T, which uint8, at uint16, patch []byte, cut uint16, signed bool) {
		h := harm{log: written, segment: &written.segments[int(which)%len(written.segments)]}
		h.file = slices.Clone(h.segment.file)
		copy(h.file[int(at)%len(h.file):], patch)
		if signed {
			signHeaders(h.file)
		}
		h.file = h.file[:max(0, len(h.file)-int(cut))]

		l, err := log.Open(logDir, log.Options{FS: h.disk().Start()})
		if header := h.believedHeader(); header != nil && header.format() > newestSegmentFormat {
			if !errors.Is(err, log.ErrNewerFormat) {
				t.Fatalf("Open gives %v for a segment of format %d", err, header.format())
			}
			return
		}
		must(t, err)
		defer l.Close()

		want := h.expect()
		found := scanLog(t, l)
		scanGivesOnlyWhatWasWritten(t, written, found)
		onlyHarmedRecordsAreLost(t, written, want, found)
		readsGiveTheRecordOrItsDamage(t, written, want, l)
		onlyTheTornTailIsCut(t, h, want, l)
		lossIsReportedAndNothingElse(t, h, want, found)
	})
}

func addSegmentSeeds(f *testing.F, written *writtenLog) {
	for i, s := range written.segments {
		which := uint8(i)
		for _, at := range []uint16{formatAt, baseAt, previousAt, saltAt, stateAt} {
			f.Add(which, at, []byte{0xff, 1}, uint16(0), true)
		}
		for _, at := range []uint16{0, headerSize, headerSize - 1, dataStart, dataStart + 8, dataStart + 40} {
			f.Add(which, at, []byte{0xff, 1}, uint16(0), false)
		}
		for _, size := range []int64{s.Size - 1, s.Size - 30, dataStart, headerSize, 0} {
			f.Add(which, uint16(0), []byte{}, uint16(int64(len(s.file))-size), false)
		}
	}

	// A header says that a segment is missing, whose base is within the segment before.
	within := binary.BigEndian.AppendUint64(nil, uint64(written.segments[1].End-100))
	f.Add(uint8(2), uint16(previousAt), within, uint16(0), true)

	// The last batch has a hole and no close frame after it.
	last := written.segments[2]
	closeFrame := last.frames[len(last.frames)-1]
	lastButOneRecord := last.frames[len(last.frames)-3]
	cutBeforeClose := uint16(len(last.file) - int(closeFrame.From-last.Base))
	f.Add(uint8(2), uint16(lastButOneRecord.To-last.Base-1), []byte{0}, cutBeforeClose, false)

	// A block's heads list ten chunks of 4,096 bytes each, which is more than a block can have.
	heads := bytes.Repeat([]byte{128, 0x80, 0x20, 0}, 10)
	block := slices.Concat([]byte{0, 0, byte(len(heads))}, heads)
	f.Add(uint8(0), uint16(written.segments[0].blockBounds()[1]), block, uint16(0), false)
}

// These are from docs/storage.md.
const (
	newestSegmentFormat = 2
	dataStart           = 2 * headerSize
	rawBlockSize        = 4096

	formatAt   = 8
	baseAt     = 10
	previousAt = 18
	saltAt     = 34
	stateAt    = 42
)

// writtenLog is a cleanly closed log of a compressed segment with several blocks, and two raw ones.
type writtenLog struct {
	segments []writtenSegment
	records  map[log.Offset][]byte
}

type writtenSegment struct {
	log.Segment
	file   []byte
	frames []writtenFrame
}

type writtenFrame struct {
	log.Span
	batch log.Offset // Where its batch starts.
}

func writeLog(t testing.TB) *writtenLog {
	// The salts decide the files' bytes, which a saved input must find the same in every run.
	original := cryptorand.Reader
	cryptorand.Reader = rand.NewChaCha8([32]byte{})
	defer func() { cryptorand.Reader = original }()

	d := disk.New(1)
	must(t, d.Start().MkdirAll(logDir, 0o700))
	l, err := log.Open(logDir, log.Options{FS: d.Start()})
	must(t, err)
	written := &writtenLog{segments: make([]writtenSegment, 3), records: map[log.Offset][]byte{}}
	for i, batches := range []int{40, 6, 6} {
		l.Seal()
		for n := range batches {
			frames := written.appendBatch(t, l, 1+n%3)
			written.segments[i].frames = append(written.segments[i].frames, frames...)
		}
	}
	_, err = l.Compress(t.Context(), 0)
	must(t, err)
	end := l.End()
	must(t, l.Close())
	closeFrame := writtenFrame{Span: log.Span{From: end, To: l.End()}, batch: end}
	written.segments[2].frames = append(written.segments[2].frames, closeFrame)

	image := d.Image()
	for i, s := range l.Segments() {
		written.segments[i].Segment = s
		written.segments[i].file = image[path.Join(logDir, s.Name)]
	}
	return written
}

func (w *writtenLog) appendBatch(t testing.TB, l *log.Log, records int) []writtenFrame {
	var b log.Batch
	start := l.Next()
	b.Reset(start)
	var frames []writtenFrame
	for range records {
		n := len(w.records)
		record := bytes.Repeat(fmt.Appendf(nil, "record %d ", n), 1+n%7*9)
		at := b.Add(record)
		w.records[at] = record
		frames = append(frames, writtenFrame{Span: log.Span{From: at, To: b.End()}, batch: start})
	}
	must(t, l.Append(&b, []byte("state")))
	return frames
}

// blockBounds returns the file positions at which a compressed segment's blocks start, and then the
// one at which the last ends. The table's two copies lie before and after them.
func (s *writtenSegment) blockBounds() []int {
	table := s.file[dataStart:]
	firstBlock := dataStart + int(binary.BigEndian.Uint64(table))
	bounds := []int{firstBlock}
	ends := table[16:]
	for raw := s.Base + dataStart; raw < s.End; raw += rawBlockSize {
		bounds = append(bounds, firstBlock+int(binary.BigEndian.Uint32(ends)))
		ends = ends[4:]
	}
	return bounds
}

// segmentHeader is one copy of a header.
type segmentHeader []byte

func (h segmentHeader) format() uint16           { return binary.BigEndian.Uint16(h[formatAt:]) }
func (h segmentHeader) offset(at int) log.Offset { return log.Offset(binary.BigEndian.Uint64(h[at:])) }

func (h segmentHeader) checksum() []byte {
	sum := crc32.Checksum(h[:headerSize-crc32.Size], crc32.MakeTable(crc32.Castagnoli))
	return binary.BigEndian.AppendUint32(nil, sum)
}

// isGood reports whether this can be the header of a segment with the given base.
func (h segmentHeader) isGood(base log.Offset) bool {
	if !bytes.HasPrefix(h, []byte("BEACONLG")) || !bytes.HasSuffix(h, h.checksum()) {
		return false
	}
	if h.format() > newestSegmentFormat {
		return true // Its other fields may mean anything.
	}
	stateEnd := stateAt + 2 + int(binary.BigEndian.Uint16(h[stateAt:]))
	return h.offset(baseAt) == base && h.offset(previousAt) <= base && stateEnd <= headerSize-crc32.Size
}

func signHeaders(file []byte) {
	first := segmentHeader(file[:headerSize])
	copy(first[headerSize-crc32.Size:], first.checksum())
	copy(file[headerSize:], first)
}

// harm is a log in which one segment's file has changed.
type harm struct {
	log     *writtenLog
	segment *writtenSegment
	file    []byte
}

func (h harm) disk() *disk.Disk {
	d := disk.New(1)
	for _, s := range h.log.segments {
		d.Put(path.Join(logDir, s.Name), s.file)
	}
	d.Put(path.Join(logDir, h.segment.Name), h.file)
	return d
}

func (h harm) isInLastSegment() bool { return h.segment == &h.log.segments[len(h.log.segments)-1] }

// changed reports whether any byte between two file positions is different, or gone.
func (h harm) changed(from, to int) bool {
	return to > len(h.file) || !bytes.Equal(h.file[from:to], h.segment.file[from:to])
}

func (h harm) changedFrame(f writtenFrame) bool {
	return h.changed(int(f.From-h.segment.Base), int(f.To-h.segment.Base))
}

// headers returns both copies, with zeros for what the file lacks.
func (h harm) headers() []segmentHeader {
	both := make([]byte, dataStart)
	copy(both, h.file)
	return []segmentHeader{both[:headerSize], both[headerSize:]}
}

// believedHeader returns a good copy of the header, or nil.
func (h harm) believedHeader() segmentHeader {
	for _, header := range h.headers() {
		if header.isGood(h.segment.Base) {
			return header
		}
	}
	return nil
}

// fate is what the log promises for a record.
type fate int

const (
	served    fate = iota
	mayBeLost      // If it is not served, it is reported as damage.
	lost           // It is not served, and is reported as damage.
	cutOff         // It is past the log's end.
)

func (f fate) String() string { return [...]string{"served", "served or lost", "lost", "cut off"}[f] }

// expectation is what the log promises after some harm.
type expectation struct {
	fates map[log.Offset]fate // By the offset of each frame.
	end   log.Offset          // Of the log.
}

// worsen gives a fate to the frames of s that overlap a span, unless they have a worse one.
func (e *expectation) worsen(s *writtenSegment, offsets log.Span, to fate) {
	for _, f := range s.frames {
		if f.From < offsets.To && offsets.From < f.To {
			e.fates[f.From] = max(e.fates[f.From], to)
		}
	}
}

func (h harm) expect() *expectation {
	s := h.segment
	whole := log.Span{From: s.Base, To: s.End}
	e := &expectation{fates: map[log.Offset]fate{}, end: h.log.segments[len(h.log.segments)-1].End}
	header := h.believedHeader()
	if header == nil {
		e.worsen(s, whole, lost)
		if h.isInLastSegment() {
			e.end = s.Base + log.Offset(max(len(h.file), dataStart))
			h.expectCutFrom(e)
		}
		return e
	}

	h.expectMissingSegment(e, header)
	original := segmentHeader(s.file)
	switch {
	case header.offset(saltAt) != original.offset(saltAt):
		e.worsen(s, whole, lost) // No frame's checksum fits.
	case !s.Compressed:
		h.expectBadFrames(e)
	case header.format() != original.format():
		e.worsen(s, whole, mayBeLost)
	default:
		h.expectBadBlocks(e)
	}
	if h.isInLastSegment() {
		h.expectTail(e)
	}
	return e
}

// expectMissingSegment covers a header whose previous base is past that of the segment before. The
// log has to take that for a missing file, which begins there. Whatever the file before has from there
// on looks like a refused batch, whose offsets the missing file used again, and must not be served.
func (h harm) expectMissingSegment(e *expectation, header segmentHeader) {
	previous := header.offset(previousAt)
	for i := range h.log.segments {
		before := &h.log.segments[i]
		if before.End == h.segment.Base && previous > before.Base {
			e.worsen(before, log.Span{From: previous, To: before.End}, mayBeLost)
		}
	}
}

// expectBadFrames has a bad byte in a raw segment cost its own record and no other.
func (h harm) expectBadFrames(e *expectation) {
	for _, f := range h.segment.frames {
		if h.changedFrame(f) {
			e.fates[f.From] = lost
		}
	}
}

// expectBadBlocks has either copy of the table suffice, and a bad block cost at most the records in
// 12 KiB: its own 4 KiB of the log, and those on either side.
func (h harm) expectBadBlocks(e *expectation) {
	s := h.segment
	bounds := s.blockBounds()
	blocks := len(bounds) - 1
	if h.changed(dataStart, bounds[0]) && h.changed(bounds[blocks], len(s.file)) {
		e.worsen(s, log.Span{From: s.Base, To: s.End}, mayBeLost)
	}
	for i := range blocks {
		if h.changed(bounds[i], bounds[i+1]) {
			start := s.Base + dataStart + log.Offset(i*rawBlockSize)
			e.worsen(s, log.Span{From: start - rawBlockSize, To: start + 2*rawBlockSize}, mayBeLost)
		}
	}
}

// expectTail ends the log at the first bad frame from the start of the last batch that has a good one.
func (h harm) expectTail(e *expectation) {
	e.end = h.segment.Base + dataStart
	for _, f := range h.segment.frames {
		if e.fates[f.From] == served {
			e.end = f.batch
		}
	}
	for _, f := range h.segment.frames {
		if f.From == e.end && e.fates[f.From] == served {
			e.end = f.To
		}
	}
	h.expectCutFrom(e)
}

func (h harm) expectCutFrom(e *expectation) {
	for _, f := range h.segment.frames {
		if f.From >= e.end {
			e.fates[f.From] = cutOff
		}
	}
}

// scanned is what a scan of the whole log found.
type scanned struct {
	order   []log.Offset
	records map[log.Offset][]byte
	damage  []*log.Damage
}

func scanLog(t *testing.T, l *log.Log) *scanned {
	found := &scanned{records: map[log.Offset][]byte{}}
	visit := func(at, _ log.Offset, record []byte) error {
		found.order = append(found.order, at)
		found.records[at] = slices.Clone(record)
		return nil
	}
	must(t, l.Scan(0, l.End(), visit, func(d *log.Damage) { found.damage = append(found.damage, d) }))
	return found
}

// reports says whether any damage includes an offset.
func (s *scanned) reports(at log.Offset) bool {
	return slices.ContainsFunc(s.damage, func(d *log.Damage) bool { return d.From <= at && at < d.To })
}

func scanGivesOnlyWhatWasWritten(t *testing.T, written *writtenLog, found *scanned) {
	if !slices.IsSorted(found.order) || len(found.order) != len(found.records) {
		t.Fatalf("the scan visited %v, which is out of order or repeats", found.order)
	}
	for at, record := range found.records {
		if want, ok := written.records[at]; !ok || !bytes.Equal(record, want) {
			t.Fatalf("the scan gave %q at %d, where %q was written", record, at, want)
		}
	}
}

// allows reports whether a record with this fate may be given, or withheld.
func (f fate) allows(given bool) bool { return f == mayBeLost || given == (f == served) }

func onlyHarmedRecordsAreLost(t *testing.T, written *writtenLog, want *expectation, found *scanned) {
	for at := range written.records {
		_, given := found.records[at]
		if !want.fates[at].allows(given) {
			t.Fatalf("the record at %d should be %v; the scan gave it: %t, with damage %v", at, want.fates[at], given, found.damage)
		}
	}
}

func readsGiveTheRecordOrItsDamage(t *testing.T, written *writtenLog, want *expectation, l *log.Log) {
	for at, record := range written.records {
		got, _, err := l.Read(at, len(record), nil)
		if !want.fates[at].allows(err == nil) {
			t.Fatalf("the record at %d should be %v, and a read gives the error %v", at, want.fates[at], err)
		}
		if err == nil && !bytes.Equal(got, record) {
			t.Fatalf("a read gave %q at %d, where %q was written", got, at, record)
		}
		_, isDamage := errors.AsType[*log.Damage](err)
		if err != nil && !isDamage && want.fates[at] != cutOff {
			t.Fatalf("a read at %d gives %v, which is not damage", at, err)
		}
	}
}

func onlyTheTornTailIsCut(t *testing.T, h harm, want *expectation, l *log.Log) {
	if l.End() != want.end {
		t.Fatalf("the log ends at %d, want %d", l.End(), want.end)
	}
	var tail []byte
	if h.isInLastSegment() {
		end := min(int(want.end-h.segment.Base), len(h.file))
		tail = bytes.TrimRight(h.file[end:], "\x00")
	}
	if torn := l.Torn(); (torn != nil) != (len(tail) > 0) {
		t.Fatalf("%d bytes lie past the log's end, and the torn tail is %v", len(tail), torn)
	}
}

func lossIsReportedAndNothingElse(t *testing.T, h harm, want *expectation, found *scanned) {
	for at := range h.log.records {
		_, given := found.records[at]
		wantReport := !given && want.fates[at] != cutOff
		if found.reports(at) != wantReport {
			t.Fatalf("the record at %d should be %v; the scan gave it: %t, with damage %v", at, want.fates[at], given, found.damage)
		}
	}
	for i, header := range h.headers() {
		at := h.segment.Base + log.Offset(i*headerSize)
		good := header.isGood(h.segment.Base)
		if found.reports(at) == good {
			t.Fatalf("the header at %d is good: %t, and the damage is %v", at, good, found.damage)
		}
	}
}
