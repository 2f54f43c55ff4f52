package holdings

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

const spoolMemory = 1 << 20

// Spool keeps what is written to it, beyond a mebibyte in a temporary file. Its zero value is ready.
type Spool struct {
	file   *os.File
	latest bytes.Buffer
}

func (s *Spool) Write(b []byte) (int, error) {
	if s.latest.Len() >= spoolMemory {
		if err := s.spill(); err != nil {
			return 0, fmt.Errorf("so long a list needs room in TMPDIR: %w", err)
		}
	}
	return s.latest.Write(b)
}

func (s *Spool) spill() error {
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
func (s *Spool) Reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.latest.Bytes())
	}
	return io.MultiReader(io.NewSectionReader(s.file, 0, 1<<62), bytes.NewReader(s.latest.Bytes()))
}

// Close discards it.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
