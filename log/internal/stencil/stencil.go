// Package stencil compresses short, similar byte strings so that each can be decoded alone, in
// about the time that a few cache misses take.
//
// A string, here called a chunk, is cut into cells of 16 bytes, counted from its end. A stencil is
// a cell with holes: it gives some of the bytes and leaves the others open. A cell is stored as the
// number of a stencil that fits it, and the bytes for the holes. For each common length of chunk, a
// form names the usual stencil of every cell, so that most numbers need not be stored either.
//
// That suits records of fixed-width fields, in which constants and common values alternate with
// random ids. A general compressor needs kilobytes of context to do as well, and a reader then has
// to decode all of it.
//
// Chunks are stored in groups. The heads come first, so that a reader finds a chunk's body by adding
// up lengths, without decoding the chunks before it:
//
//	group:  | length of the heads (varint) | head | head | ... | body | body | ... |
//
//	head                                        body
//	form (1)                                    holes
//	128 + form (1), length of body (varint)     bitmap of the cells that differ, their stencils, holes
//	128 (1), length of chunk, of body (varints) stencil of every cell, holes
package stencil

import (
	"encoding/binary"
	"math/bits"

	"github.com/beacon/beacon/internal/binread"
)

// MaxChunk is the length of the longest chunk.
const MaxChunk = 4096

const (
	cellSize    = 16
	maxCells    = MaxChunk / cellSize
	maxStencils = 256
	maxForms    = 128 // Counting form 0, which is none.
	irregular   = 128 // Is added to the head of a chunk that departs from its form, or has none.
)

var le = binary.LittleEndian

// cell is 16 bytes as two little-endian words.
type cell [2]uint64

func loadCell(b []byte) cell { return cell{le.Uint64(b), le.Uint64(b[8:])} }

// byteAt returns one of the cell's 16 bytes.
func (c cell) byteAt(i int) byte { return byte(c[i/8] >> (i % 8 * 8)) }

func cellsIn(size int) int { return (size + cellSize - 1) / cellSize }

type stencil struct {
	given cell   // Zero in the holes.
	holes uint16 // A bit for each byte.
}

// allHoles is the stencil that fits any cell. Every learnt set has it.
var allHoles = stencil{holes: 1<<cellSize - 1}

func (s stencil) holeCount() int { return bits.OnesCount16(s.holes) }

func (s stencil) givenCount() int { return cellSize - s.holeCount() }

func (s stencil) hasHoleAt(i int) bool { return s.holes>>i&1 != 0 }

// form is the usual stencils of the chunks of one length.
type form struct {
	size      int32  // Of the chunks.
	holeCount int32  // In all the stencils, and so the size of a body that keeps to the form.
	stencils  []byte // A stencil's number for each cell.
}

// Set is the stencils and forms with which some chunks were encoded. It is safe for concurrent use.
type Set struct {
	stencilCount, formCount int
	stencils                [maxStencils]stencil
	forms                   [maxForms]form
}

// addForm gives the form the next number. The first is 1.
func (s *Set) addForm(size int, stencils []byte) {
	f := form{size: int32(size), stencils: stencils}
	for _, n := range stencils {
		f.holeCount += int32(s.stencils[n].holeCount())
	}
	s.formCount++
	s.forms[s.formCount] = f
}

// Append adds the set's encoding to b:
//
//	| stencils less one (1) | stencil | stencil | ... | form | form | ... |
//
//	stencil:  | holes (2) | given bytes (16) |
//	form:     | length of the chunks (2) | stencil of each cell (1 each) |
func (s *Set) Append(b []byte) []byte {
	b = append(b, byte(s.stencilCount-1))
	for _, st := range s.stencils[:s.stencilCount] {
		b = binary.BigEndian.AppendUint16(b, st.holes)
		b = le.AppendUint64(b, st.given[0])
		b = le.AppendUint64(b, st.given[1])
	}
	for _, f := range s.forms[1 : 1+s.formCount] {
		b = binary.BigEndian.AppendUint16(b, uint16(f.size))
		b = append(b, f.stencils...)
	}
	return b
}

// Parse decodes what Append wrote, or returns nil. The set shares b's memory.
func Parse(b []byte) *Set {
	r := binread.New(b)
	s := &Set{stencilCount: int(r.Byte()) + 1}
	for i := range s.stencilCount {
		s.stencils[i].holes = r.Uint16()
		s.stencils[i].given = loadCell(r.Take(cellSize))
	}
	for r.Len() > 0 {
		size := int(r.Uint16())
		if size > MaxChunk || s.formCount == maxForms-1 {
			return nil
		}
		s.addForm(size, r.Take(cellsIn(size)))
	}
	if r.Failed() {
		return nil
	}
	return s
}
