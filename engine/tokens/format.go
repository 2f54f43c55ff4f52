package tokens

import (
	"encoding/json"
	"errors"
	"hash/crc32"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// envelope is how a Set is stored, in a file and in a cluster's bucket.
type envelope struct {
	Set      json.RawMessage `json:"set"`
	Checksum uint32          `json:"crc32c"` // Of the bytes of Set.
}

// Encode returns the set as it is stored.
func (s Set) Encode() ([]byte, error) {
	set, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	stored, err := json.Marshal(envelope{Set: set, Checksum: crc32.Checksum(set, castagnoli)})
	return append(stored, '\n'), err
}

// Decode is the reverse of Set.Encode.
func Decode(stored []byte) (Set, error) {
	var e envelope
	if err := json.Unmarshal(stored, &e); err != nil {
		return Set{}, err
	}
	if crc32.Checksum(e.Set, castagnoli) != e.Checksum {
		return Set{}, errors.New("checksum mismatch")
	}
	var s Set
	if err := json.Unmarshal(e.Set, &s); err != nil {
		return Set{}, err
	}
	return s, nil
}
