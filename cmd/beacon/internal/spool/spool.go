// Package spool holds back output of any length, so that it can be printed after a store is closed.
package spool

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

const spoolMemory = 1 << 20

// Buffer keeps what is written to it, beyond a mebibyte in a temporary file. Its zero value is ready.
type Buffer struct {
	file   *os.File
	latest bytes.Buffer
}

func (s *Buffer) Write(b []byte) (int, error) {
	if s.latest.Len() >= spoolMemory {
		if err := s.spill(); err != nil {
			return 0, fmt.Errorf("so long a list needs room in TMPDIR: %w", err)
		}
	}
	return s.latest.Write(b)
}

func (s *Buffer) spill() error {
	if s.file == nil {
		file, err := os.CreateTemp("", "beacon-list-")
		if err != nil {
			return err
		}
		s.file = file
		_ = os.Remove(s.file.Name()) // Not even a kill leaves it, except on Windows.
	}
	_, err := s.latest.WriteTo(s.file)
	return err
}

// Reader returns all that was written.
func (s *Buffer) Reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.latest.Bytes())
	}
	return io.MultiReader(io.NewSectionReader(s.file, 0, 1<<62), bytes.NewReader(s.latest.Bytes()))
}

// Close discards it.
func (s *Buffer) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
