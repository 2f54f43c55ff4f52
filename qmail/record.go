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
// Its methods expect bytes that ParseRecord or ParseRecords accepted. A record holds a locker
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

// The values of the header's fixed fields.
const (
	coinID          = 6
	recordFormat    = 2
	manifestVersion = 1
)

// A record from before manifests may end in a footer.
const footerSize = 18

var footerStart = []byte{0x50, 0x10}

// ErrRecord is wrapped by every error that says why some bytes are not a record.
var ErrRecord = errors.New("malformed record")

// ParseRecord checks that b is exactly one record. It takes those from before manifests too,
// which only an import may publish: see HasManifest. The result shares b's memory.
func ParseRecord(b []byte) (Record, error) {
	size, err := measure(b)
	if err != nil {
		return nil, err
	}
	if mayHaveFooter(b, size) {
		size += footerSize
	}
	if len(b) > size {
		return nil, fmt.Errorf("%w: %d bytes follow its end at byte %d", ErrRecord, len(b)-size, size)
	}
	return Record(b[:size:size]), nil
}

// ParseRecords checks that b is exactly count records, back to back, and appends them to dst.
// They share b's memory. It also takes a multiple of 256 more, since raidax lets a list's
// one-byte count wrap.
//
// Two bytes mark the footer of a record from before manifests, and any sender can start a GUID
// with the same two. So only the whole list can tell: they are a footer if the rest then fits.
func ParseRecords(dst []Record, b []byte, count int) ([]Record, error) {
	l := listParser{count: count}
	records, err := l.parse(dst, b, 0)
	if err != nil {
		return dst, err
	}
	return records, nil
}

const countWrapsAt = 256

// listParser reads a list by backtracking: where a footer may follow a record, it tries both readings.
type listParser struct {
	count   int
	refuted map[listState]error // Where neither reading fits. It bounds the search.
}

// listState is how far a reading has come.
type listState struct{ recordsRead, bytesLeft int }

func (l *listParser) parse(dst []Record, b []byte, read int) ([]Record, error) {
	for len(b) > 0 {
		size, err := measure(b)
		if err != nil {
			return nil, fmt.Errorf("record %d of %d: %w", read+1, l.count, err)
		}
		if mayHaveFooter(b, size) {
			return l.parseEither(dst, b, read, size)
		}
		dst = append(dst, Record(b[:size:size]))
		b = b[size:]
		read++
	}
	if read < l.count || (read-l.count)%countWrapsAt != 0 {
		return nil, fmt.Errorf("%w: the list holds %d, and its count is %d", ErrRecord, read, l.count)
	}
	return dst, nil
}

// parseEither reads on from a record of the given size, first with a footer and then without.
func (l *listParser) parseEither(dst []Record, b []byte, read, size int) ([]Record, error) {
	state := listState{recordsRead: read, bytesLeft: len(b)}
	if err := l.refuted[state]; err != nil {
		return nil, err
	}
	endingAt := func(end int) ([]Record, error) {
		return l.parse(append(dst, Record(b[:end:end])), b[end:], read+1)
	}
	if records, err := endingAt(size + footerSize); err == nil {
		return records, nil
	}
	records, err := endingAt(size)
	if err == nil {
		return records, nil
	}
	if l.refuted == nil {
		l.refuted = map[listState]error{}
	}
	l.refuted[state] = err
	return nil, err
}

// mayHaveFooter looks behind the record of the given size at the start of b.
func mayHaveFooter(b []byte, size int) bool {
	return !Record(b).HasManifest() && len(b) >= size+footerSize && bytes.HasPrefix(b[size:], footerStart)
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
	files := r.Files()
	switch {
	case r[atManifestVersion] != manifestVersion:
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

// blankRecord returns a well-formed record whose entries and other fields are zeros.
func blankRecord(guid GUID, sender Mailbox, sent Timestamp, servers, files int) Record {
	r := make(Record, RecordHeaderSize+servers*ServerEntrySize+files*FileEntrySize)
	copy(r, guid[:])
	binary.BigEndian.PutUint16(r[atCoinID:], coinID)
	sender.Append(r[:atSender])
	binary.BigEndian.PutUint32(r[atTimestamp:], uint32(sent))
	r[atServers] = byte(servers)
	r[atFormat] = recordFormat
	r[atManifestVersion] = manifestVersion
	r[atFiles] = byte(files)
	r[atFileEntrySize] = FileEntrySize
	binary.BigEndian.PutUint16(r[atManifestLength:], uint16(files*FileEntrySize))
	return r
}

// SampleRecord returns a record of the usual shape, 8 servers and 2 files in 352 bytes, that
// points at no real mail. Its locker code and half of each entry are random. See [Draft] for one
// that does.
func SampleRecord(guid GUID, sender Mailbox, sent Timestamp) Record {
	const servers, files = 8, 2
	r := blankRecord(guid, sender, sent, servers, files)

	// One call of rand.Read for all of it is cheaper than one for each part. It never fails.
	var noise [len(Locker{}) + servers*ServerEntrySize/2 + files*FileEntrySize/2]byte
	_, _ = rand.Read(noise[:])
	unused := noise[:]
	randomize := func(b []byte) {
		n := copy(b, unused)
		unused = unused[n:]
	}

	randomize(r[atLocker:atFileSize])
	for i := range servers {
		entry := r[RecordHeaderSize+i*ServerEntrySize:]
		entry[0] = byte(i) // Its stripe.
		randomize(entry[ServerEntrySize/2 : ServerEntrySize])
	}
	for i := range files {
		entry := r[RecordHeaderSize+servers*ServerEntrySize+i*FileEntrySize:]
		entry[0] = byte(i) // Its type: the meta file, and then the body.
		randomize(entry[FileEntrySize/2 : FileEntrySize])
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

// Type is the Tell type, which a beacon does not interpret: see [TellType].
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
	type manifestFields [atFlags - atManifestVersion]byte
	return manifestFields(r[atManifestVersion:]) != manifestFields{}
}

// Format prints the record's GUID and length under every verb.
func (r Record) Format(f fmt.State, _ rune) {
	if len(r) < RecordHeaderSize {
		_, _ = io.WriteString(f, "no record")
		return
	}
	_, _ = fmt.Fprintf(f, "record %s (%d bytes)", r.GUID(), len(r))
}
