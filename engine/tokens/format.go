package tokens

import (
	"encoding/json"
	"errors"
	"hash/crc32"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// envelope is how a Set is stored: in a file, in a backup and in a cluster's bucket.
type envelope struct {
	Record   json.RawMessage `json:"set"`
	Checksum uint32          `json:"crc32c"` // Of the bytes of Record.
}

// record is what an envelope holds.
type record struct {
	Set
	Origin Origin `json:"origin,omitzero"`
}

// Encode returns the set as it is stored.
func (s Set) Encode() ([]byte, error) { return record{Set: s}.encode() }

// Decode is the reverse of Set.Encode.
func Decode(stored []byte) (Set, error) {
	r, err := decodeRecord(stored)
	return r.Set, err
}

func (r record) encode() ([]byte, error) {
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	stored, err := json.Marshal(envelope{Record: text, Checksum: crc32.Checksum(text, castagnoli)})
	return append(stored, '\n'), err
}

func decodeRecord(stored []byte) (record, error) {
	var e envelope
	if err := json.Unmarshal(stored, &e); err != nil {
		return record{}, err
	}
	if crc32.Checksum(e.Record, castagnoli) != e.Checksum {
		return record{}, errors.New("checksum mismatch")
	}
	var r record
	if err := json.Unmarshal(e.Record, &r); err != nil {
		return record{}, err
	}
	return r, nil
}
