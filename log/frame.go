package log

import "hash/crc32"

// A frame:
//
//	| CRC-32C (4) | kind (1) | length (3) | distance back to its batch's start (4) | record |
//	0             4          5            8                                        12
const (
	frameKindAt     = 4
	frameDistanceAt = 8
	frameHeaderSize = 12

	// The kind and the length are read and written as one word.
	frameLengthBits = 24
	frameLengthMask = 1<<frameLengthBits - 1
)

// maxRecordSize bounds a record, and so the work of testing whether a frame starts at a file position.
const maxRecordSize = 1 << 20

// frameKind is never zero, so the zeros ahead of the tail cannot pass for a frame.
type frameKind uint8

const (
	recordFrame frameKind = 1
	closeFrame  frameKind = 2
)

// frame is the bytes of one frame, or at least of its header.
type frame []byte

// appendFrame leaves the checksum zero, for sign to fill in.
func appendFrame(b []byte, kind frameKind, distance uint32, record []byte) []byte {
	b = be.AppendUint32(b, 0)
	b = be.AppendUint32(b, uint32(kind)<<frameLengthBits|uint32(len(record)))
	b = be.AppendUint32(b, distance)
	return append(b, record...)
}

func (f frame) kind() frameKind { return frameKind(f[frameKindAt]) }
func (f frame) distance() int64 { return int64(be.Uint32(f[frameDistanceAt:])) }
func (f frame) record() []byte  { return f[frameHeaderSize:] }

// size is that of the whole frame, as its header states it.
func (f frame) size() int {
	return frameHeaderSize + int(be.Uint32(f[frameKindAt:])&frameLengthMask)
}

// plausible tests what can be tested from only the header of a frame at a file position.
func (f frame) plausible(position int64) bool {
	if f.kind() != recordFrame && f.kind() != closeFrame {
		return false
	}
	batchStart := position - f.distance()
	return batchStart >= dataStart && f.size() <= frameHeaderSize+maxRecordSize
}

func (f frame) sign(salt uint64, at Offset) { be.PutUint32(f, f.checksum(salt, at)) }

func (f frame) intact(salt uint64, at Offset) bool { return be.Uint32(f) == f.checksum(salt, at) }

// checksum ties the frame to its segment and its offset, so that neither a frame moved by a faulty
// disk nor one forged inside a record checks out.
func (f frame) checksum(salt uint64, at Offset) uint32 {
	const goldenRatio = 0x9e3779b97f4a7c15 // Multiplying by it mixes every bit into the high half.
	seed := (salt ^ uint64(at)) * goldenRatio
	return crc32.Update(uint32(seed>>32), castagnoli, f[crc32.Size:])
}
