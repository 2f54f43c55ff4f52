package log

import "hash/crc32"

// MaxRecordSize bounds a record, and so the work of testing whether a position holds a frame.
const MaxRecordSize = 1 << 20

const frameHeaderSize = 12

// frameKind is never zero, so the zeros ahead of the tail cannot pass for a frame.
type frameKind uint8

const (
	recordFrame frameKind = 1
	closeFrame  frameKind = 2
)

// frame is the bytes of one frame, or at least of its header.
type frame []byte

func (f frame) kind() frameKind { return frameKind(f[4]) }
func (f frame) size() int       { return frameHeaderSize + int(be.Uint32(f[4:])&0xffffff) }
func (f frame) distance() int64 { return int64(be.Uint32(f[8:])) }
func (f frame) record() []byte  { return f[frameHeaderSize:] }

// plausible tests what can be tested from the header of a frame at a position in its segment.
func (f frame) plausible(position int64) bool {
	return (f.kind() == recordFrame || f.kind() == closeFrame) &&
		f.size() <= frameHeaderSize+MaxRecordSize && f.distance() <= position-dataStart
}

func (f frame) intact(salt uint64, at Offset) bool { return be.Uint32(f) == f.checksum(salt, at) }

// checksum ties the frame to its place, so that neither a frame moved by a faulty disk nor one
// forged inside a record checks out.
func (f frame) checksum(salt uint64, at Offset) uint32 {
	seed := (salt ^ uint64(at)) * 0x9e3779b97f4a7c15
	return crc32.Update(uint32(seed>>32), castagnoli, f[4:])
}

// Batch is records that become durable with one sync.
type Batch struct {
	start  Offset
	frames []byte
}

// Reset empties the batch and places it at the offset that Log.Next returned.
func (b *Batch) Reset(start Offset) { b.start, b.frames = start, b.frames[:0] }

// Add copies a record of at most MaxRecordSize bytes, and returns the offset that it will have.
func (b *Batch) Add(record []byte) Offset { return b.add(recordFrame, record) }

// End is the offset after the batch's last record.
func (b *Batch) End() Offset { return b.start + Offset(len(b.frames)) }

// Empty reports whether the batch has no record.
func (b *Batch) Empty() bool { return len(b.frames) == 0 }

func (b *Batch) add(kind frameKind, record []byte) Offset {
	if len(record) > MaxRecordSize {
		panic("log: record larger than MaxRecordSize")
	}
	at, distance := b.End(), uint32(len(b.frames))
	b.frames = be.AppendUint32(b.frames, 0)
	b.frames = be.AppendUint32(b.frames, uint32(kind)<<24|uint32(len(record)))
	b.frames = append(be.AppendUint32(b.frames, distance), record...)
	return at
}

// sign fills in the checksums, which depend on the segment.
func (b *Batch) sign(salt uint64) {
	for i := 0; i < len(b.frames); {
		f := frame(b.frames[i:])
		f = f[:f.size()]
		be.PutUint32(f, f.checksum(salt, b.start+Offset(i)))
		i += len(f)
	}
}
