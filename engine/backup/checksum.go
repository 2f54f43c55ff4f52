package backup

import (
	"errors"
	"hash/crc64"
	"io"
	"io/fs"
)

// checksum is a CRC, so that a growing segment's can be carried on without reading its start.
type checksum uint64

var checksumTable = crc64.MakeTable(crc64.ECMA)

func (c checksum) add(b []byte) checksum { return checksum(crc64.Update(uint64(c), checksumTable, b)) }

// summer checksums what it passes on, and stops when its job is cancelled.
type summer struct {
	job  *job
	to   io.Writer
	sum  checksum
	size int64
}

func (s *summer) Write(b []byte) (int, error) {
	if err := s.job.advance(len(b)); err != nil {
		return 0, err
	}
	s.sum = s.sum.add(b) // Before the write, because a vfs.File may scramble what it writes.
	s.size += int64(len(b))
	return s.to.Write(b)
}

var (
	errShort    = errors.New("it is cut short")
	errMismatch = errors.New("checksum mismatch")
)

// send passes part of a file to w.
func (j *job) send(w io.Writer, d folder, name string, from, to int64) error {
	f, err := d.fs.Open(d.path(name))
	if err != nil {
		return err
	}
	defer f.Close()
	n, err := io.CopyBuffer(w, io.NewSectionReader(f, from, to-from), j.buffer)
	if err == nil && n < to-from {
		return errShort
	}
	return err
}

// sendCopy passes a copy to w, and says afterwards if it was not as the manifest has it.
func (j *job) sendCopy(w io.Writer, e entry) error {
	s := summer{job: j, to: w}
	err := j.send(&s, j.backup, e.copyPath(), 0, e.Size)
	if err == nil && s.sum != e.Checksum {
		return errMismatch
	}
	return err
}

// isDamage tells a copy that is known to be wrong from one that could not be read.
func isDamage(err error) bool {
	return errors.Is(err, errShort) || errors.Is(err, errMismatch) || errors.Is(err, fs.ErrNotExist)
}
