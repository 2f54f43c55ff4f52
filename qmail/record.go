package qmail

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Record is a Tell as its sender wrote it, stored and returned byte for byte: a 64-byte header,
// an entry for each storage server, and a manifest with an entry for each file.
//
// Its methods expect bytes that ParseRecord or CutRecord accepted. A record holds a locker
// code, which is a secret, so it prints as its GUID alone.
type Record []byte

// The dimensions of a record.
const (
	RecordHeaderSize = 64
	ServerEntrySize  = 32
	FileEntrySize    = 16
	MaxServers       = 25
	MaxFiles         = 246
	MaxRecordSize    = RecordHeaderSize + MaxServers*ServerEntrySize + MaxFiles*FileEntrySize
)

// Where the header's fields start.
const (
	atCoinID          = 16
	atSender          = 18
	atDevice          = 23
	atTimestamp       = 24
	atType            = 28
	atServers         = 29
	atLocker          = 30
	atFileSize        = 46
	atFormat          = 50
	atManifestVersion = 51
	atFiles           = 52
	atFileEntrySize   = 53
	atManifestLength  = 54
	atFlags           = 56
)

// A record from before manifests may end in a footer.
const footerSize = 18

var footerStart = []byte{0x50, 0x10}

// ErrRecord is wrapped by every error that says why some bytes are not a record.
var ErrRecord = errors.New("malformed record")

// ParseRecord checks that b is exactly one record. It takes those from before manifests too,
// which only an import may publish: see HasManifest. The result shares b's memory.
func ParseRecord(b []byte) (Record, error) {
	r, rest, err := CutRecord(b)
	if err == nil && len(rest) > 0 {
		return nil, fmt.Errorf("%w: %d bytes follow its end at byte %d", ErrRecord, len(rest), len(r))
	}
	return r, err
}

// CutRecord takes the first record from b and returns what follows it.
//
// Two bytes mark the footer of a record from before manifests, and the next record's GUID may
// begin with the same two. They count as a footer unless a record starts there and none starts
// after them.
func CutRecord(b []byte) (r Record, rest []byte, err error) {
	size, err := measure(b)
	if err != nil {
		return nil, nil, err
	}
	if rest = b[size:]; !Record(b).HasManifest() && len(rest) >= footerSize && bytes.HasPrefix(rest, footerStart) {
		if !startsRecord(rest) || startsRecord(rest[footerSize:]) {
			size += footerSize
		}
	}
	return Record(b[:size:size]), b[size:], nil
}

func startsRecord(b []byte) bool {
	_, err := measure(b)
	return err == nil
}

// measure checks the header at the start of b and returns the record's length without a footer.
func measure(b []byte) (int, error) {
	if len(b) < RecordHeaderSize {
		return 0, fmt.Errorf("%w: %d bytes are fewer than its header's %d", ErrRecord, len(b), RecordHeaderSize)
	}
	r := Record(b)
	if r.Servers() > MaxServers {
		return 0, fmt.Errorf("%w: %d storage servers, more than %d", ErrRecord, r.Servers(), MaxServers)
	}
	if r.HasManifest() {
		if err := r.checkManifest(); err != nil {
			return 0, err
		}
	}
	size := RecordHeaderSize + r.Servers()*ServerEntrySize + r.ManifestLength()
	if len(b) < size {
		return 0, fmt.Errorf("%w: %d bytes, but its header describes %d", ErrRecord, len(b), size)
	}
	return size, nil
}

func (r Record) checkManifest() error {
	switch files := r.Files(); {
	case r[atManifestVersion] != 1:
		return fmt.Errorf("%w: manifest version %d, not 1", ErrRecord, r[atManifestVersion])
	case files < 1 || files > MaxFiles:
		return fmt.Errorf("%w: %d files, not 1 to %d", ErrRecord, files, MaxFiles)
	case r[atFileEntrySize] != FileEntrySize:
		return fmt.Errorf("%w: file entries of %d bytes, not %d", ErrRecord, r[atFileEntrySize], FileEntrySize)
	case r.ManifestLength() != files*FileEntrySize:
		return fmt.Errorf("%w: a manifest of %d bytes for %d files", ErrRecord, r.ManifestLength(), files)
	}
	return nil
}

// SampleRecord returns a record of the usual shape, 8 servers and 2 files in 352 bytes, that
// points at no real mail. Its locker code and half of each entry are random.
func SampleRecord(guid GUID, sender Mailbox, sent Timestamp) Record {
	const servers, files = 8, 2
	r := make(Record, RecordHeaderSize+servers*ServerEntrySize+files*FileEntrySize)
	copy(r, guid[:])
	binary.BigEndian.PutUint16(r[atCoinID:], 6)
	sender.Append(r[:atSender])
	binary.BigEndian.PutUint32(r[atTimestamp:], uint32(sent))
	r[atServers], r[atFormat] = servers, 2
	r[atManifestVersion], r[atFiles], r[atFileEntrySize] = 1, files, FileEntrySize
	binary.BigEndian.PutUint16(r[atManifestLength:], files*FileEntrySize)

	var noise [16 + servers*ServerEntrySize/2 + files*FileEntrySize/2]byte
	_, _ = rand.Read(noise[:]) // It never fails.
	unused := noise[copy(r[atLocker:atFileSize], noise[:]):]
	for i, entries := 0, r[RecordHeaderSize:]; len(entries) > 0; i++ {
		size := ServerEntrySize
		if i >= servers {
			size = FileEntrySize
		}
		entries[0] = byte(i % servers)
		unused = unused[copy(entries[size/2:size], unused):]
		entries = entries[size:]
	}
	return r
}

// GUID identifies the Tell.
func (r Record) GUID() GUID { return GUID(r) }

// Sender is the mailbox that sent the Tell.
func (r Record) Sender() Mailbox { return DecodeMailbox(r[atSender:]) }

// SenderDevice is the device that the sender wrote from.
func (r Record) SenderDevice() Device { return Device(r[atDevice]) }

// Timestamp is the sender's clock when it wrote the Tell.
func (r Record) Timestamp() Timestamp { return Timestamp(binary.BigEndian.Uint32(r[atTimestamp:])) }

// Type is the Tell type, which a beacon does not interpret.
func (r Record) Type() uint8 { return r[atType] }

// Servers is the number of storage servers that hold the mail.
func (r Record) Servers() int { return int(r[atServers]) }

// Locker is the code that downloads the mail. It is a secret.
func (r Record) Locker() [16]byte { return [16]byte(r[atLocker:]) }

// FileSize is the total size of the mail's files in bytes.
func (r Record) FileSize() uint32 { return binary.BigEndian.Uint32(r[atFileSize:]) }

// Files is the number of entries in the manifest.
func (r Record) Files() int { return int(r[atFiles]) }

// ManifestLength is the manifest's size in bytes, as the header states it.
func (r Record) ManifestLength() int { return int(binary.BigEndian.Uint16(r[atManifestLength:])) }

// HasManifest is false for a record from before manifests.
func (r Record) HasManifest() bool {
	return [atFlags - atManifestVersion]byte(r[atManifestVersion:]) != [atFlags - atManifestVersion]byte{}
}

// Format prints the record's GUID and length under every verb.
func (r Record) Format(f fmt.State, _ rune) {
	if len(r) < RecordHeaderSize {
		_, _ = io.WriteString(f, "no record")
		return
	}
	_, _ = fmt.Fprintf(f, "record %s (%d bytes)", r.GUID(), len(r))
}
