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
)

// MaxChunk is the length of the longest chunk.
const MaxChunk = 4096

const (
	cellSize    = 16
	maxCells    = MaxChunk / cellSize
	maxStencils = 256
	maxForms    = 128 // Counting form 0, which is none.
	irregular   = 128 // Marks the head of a chunk that departs from its form.
)

var le = binary.LittleEndian

// cell is 16 bytes as two little-endian words.
type cell [2]uint64

func loadCell(b []byte) cell { return cell{le.Uint64(b), le.Uint64(b[8:])} }

func cellsIn(size int) int { return (size + cellSize - 1) / cellSize }

type stencil struct {
	given cell   // Zero in the holes.
	holes uint16 // A bit for each byte.
}

func (s stencil) holeCount() int { return bits.OnesCount16(s.holes) }

// form is the usual stencils of the chunks of one length.
type form struct {
	size, holeCount int32
	stencils        []byte
}

// Set is the stencils and forms with which some chunks were encoded. It is safe for concurrent use.
type Set struct {
	stencilCount, formCount int
	stencils                [maxStencils]stencil
	forms                   [maxForms]form
}

func (s *Set) addForm(size int, stencils []byte) {
	f := form{size: int32(size), stencils: stencils}
	for _, n := range stencils {
		f.holeCount += int32(s.stencils[n].holeCount())
	}
	s.formCount++
	s.forms[s.formCount] = f
}

// Append adds the set's encoding to b.
func (s *Set) Append(b []byte) []byte {
	b = append(b, byte(s.stencilCount-1))
	for _, st := range s.stencils[:s.stencilCount] {
		b = le.AppendUint64(le.AppendUint64(binary.BigEndian.AppendUint16(b, st.holes), st.given[0]), st.given[1])
	}
	for _, f := range s.forms[1 : 1+s.formCount] {
		b = append(binary.BigEndian.AppendUint16(b, uint16(f.size)), f.stencils...)
	}
	return b
}

// Parse decodes what Append wrote, or returns nil. The set shares b's memory.
func Parse(b []byte) *Set {
	const stencilSize = 2 + cellSize
	if len(b) == 0 || len(b) < 1+(int(b[0])+1)*stencilSize {
		return nil
	}
	s := &Set{stencilCount: int(b[0]) + 1}
	b = b[1:]
	for i := range s.stencilCount {
		s.stencils[i], b = stencil{loadCell(b[2:]), binary.BigEndian.Uint16(b)}, b[stencilSize:]
	}
	for len(b) > 0 {
		if len(b) < 2 || s.formCount == maxForms-1 {
			return nil
		}
		size := int(binary.BigEndian.Uint16(b))
		end := 2 + cellsIn(size)
		if size > MaxChunk || end > len(b) {
			return nil
		}
		s.addForm(size, b[2:end])
		b = b[end:]
	}
	return s
}
