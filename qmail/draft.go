package qmail

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Draft describes a mail whose files the storage servers already hold. Its Record announces it.
type Draft struct {
	GUID      GUID // The one under which the files were uploaded.
	Sender    Mailbox
	Device    Device
	Timestamp Timestamp
	Type      TellType
	Locker    Locker // Downloads the mail.
	Servers   []ServerEntry
	// Files are the meta file, then the body, then any others.
	Files []FileEntry
	// HasCRCs says that every file's CRC is set.
	HasCRCs bool
	// FileSize is the record's total file size. Zero means the sum of the files' sizes.
	FileSize uint32
}

// TellType says what a Tell announces.
type TellType uint8

// The types of Tell. The values are those on the wire.
const (
	TellNewMail     TellType = 0
	TellReadReceipt TellType = 1
	TellDeleted     TellType = 2
)

// FileEntry describes one file of a mail.
type FileEntry struct {
	Type FileType
	// Flags that are zero in a Draft follow from the type.
	Flags FileFlags
	Size  uint64 // In bytes, before striping.
	CRC   uint32 // CRC-32 (IEEE), if the record has CRCs.
}

// FileType names a file within its mail.
type FileType uint8

// The types of file. Attachments count up from FileAttachment.
const (
	FileMeta       FileType = 0
	FileBody       FileType = 1
	FileAttachment FileType = 10
)

// FileFlags say what a file is.
type FileFlags uint8

// The flags of a file.
const (
	FlagBody FileFlags = 1 << iota
	FlagAttachment
	FlagMeta
)

func (t FileType) flags() FileFlags {
	switch {
	case t == FileMeta:
		return FlagMeta
	case t == FileBody:
		return FlagBody
	case t >= FileAttachment:
		return FlagAttachment
	}
	return 0
}

// The flags of a record.
const (
	flagNoFooter = 1 << iota
	flagCRCs
)

// Record builds the draft's record. Its error wraps ErrRecord.
func (d Draft) Record() (Record, error) {
	if err := d.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRecord, err)
	}
	r := blankRecord(d.GUID, d.Sender, d.Timestamp, len(d.Servers), len(d.Files))
	r[atDevice] = byte(d.Device)
	r[atType] = byte(d.Type)
	r[atFlags] = flagNoFooter
	if d.HasCRCs {
		r[atFlags] |= flagCRCs
	}
	copy(r[atLocker:], d.Locker[:])
	binary.BigEndian.PutUint32(r[atFileSize:], cmp.Or(d.FileSize, d.totalSize()))

	r = r[:RecordHeaderSize]
	for _, s := range d.Servers {
		entry := s.Bytes()
		r = append(r, entry[:]...)
	}
	for _, f := range d.Files {
		flags := cmp.Or(f.Flags, f.Type.flags())
		r = append(r, byte(f.Type), byte(flags), 0, 0)
		r = binary.BigEndian.AppendUint64(r, f.Size)
		r = binary.BigEndian.AppendUint32(r, f.CRC)
	}
	return r, nil
}

// totalSize saturates, since the header has less room for it than each file has for its own.
func (d Draft) totalSize() uint32 {
	var total uint64
	for _, f := range d.Files {
		total += min(f.Size, math.MaxUint32)
	}
	return uint32(min(total, math.MaxUint32))
}

// check is stricter than a beacon, because raidax and the recipient's client are.
func (d Draft) check() error {
	switch {
	case d.GUID == GUID{}:
		return errors.New("it has no GUID")
	case d.Timestamp == 0:
		return errors.New("it has no timestamp")
	case !d.Sender.Denomination.Valid():
		return fmt.Errorf("its sender has denomination %d, which does not exist", d.Sender.Denomination)
	case len(d.Servers) > MaxServers:
		return fmt.Errorf("%d storage servers, more than %d", len(d.Servers), MaxServers)
	case len(d.Files) > MaxFiles:
		return fmt.Errorf("%d files, more than %d", len(d.Files), MaxFiles)
	case len(d.Files) < 2 || d.Files[0].Type != FileMeta || d.Files[1].Type != FileBody:
		return errors.New("its first file must be the meta file, and its second the body")
	}
	for i, s := range d.Servers {
		if s.RAIDA >= RAIDACount {
			return fmt.Errorf("storage server %d has RAIDA id %d, not 0 to %d", i+1, s.RAIDA, RAIDACount-1)
		}
	}
	for i, f := range d.Files {
		if slices.ContainsFunc(d.Files[:i], func(earlier FileEntry) bool { return earlier.Type == f.Type }) {
			return fmt.Errorf("two files have type %d, and a download names a file by its type", f.Type)
		}
		if f.CRC != 0 && !d.HasCRCs {
			return fmt.Errorf("file %d has a CRC, but HasCRCs is not set", i+1)
		}
	}
	return nil
}

// ServerEntries lists the storage servers, as the sender wrote them.
func (r Record) ServerEntries() []ServerEntry {
	entries := make([]ServerEntry, r.Servers())
	for i := range entries {
		b := r[RecordHeaderSize+i*ServerEntrySize:]
		entries[i] = ParseServerEntry([ServerEntrySize]byte(b))
	}
	return entries
}

// FileEntries lists the files, as the sender wrote them. A record from before manifests has none.
func (r Record) FileEntries() []FileEntry {
	entries := make([]FileEntry, r.Files())
	for i := range entries {
		b := r[RecordHeaderSize+r.Servers()*ServerEntrySize+i*FileEntrySize:]
		entries[i] = FileEntry{
			Type:  FileType(b[0]),
			Flags: FileFlags(b[1]),
			Size:  binary.BigEndian.Uint64(b[4:]),
			CRC:   binary.BigEndian.Uint32(b[12:]),
		}
	}
	return entries
}

// HasCRCs reports whether the CRCs of the file entries are set.
func (r Record) HasCRCs() bool { return r.HasManifest() && r[atFlags]&flagCRCs != 0 }
