package backup

import (
	"encoding/json"
	"path"

	"github.com/beacon/beacon/engine/internal/datadir"
)

// keysVersion says how far a member's keys have followed its cluster's. It is zero if that is not known.
type keysVersion struct {
	Journal  string `json:"journal"`
	Revision uint64 `json:"revision"`
}

// isAfter is false for versions of two journals, which cannot be compared.
func (v keysVersion) isAfter(other keysVersion) bool {
	return v.Journal == other.Journal && v.Revision > other.Revision
}

// keysVersion reads the note that package cluster keeps in a member's coin folder.
func (d folder) keysVersion() keysVersion {
	text, err := d.read(path.Join(datadir.CoinsDir, "reached.json"))
	if err != nil {
		return keysVersion{}
	}
	var note struct {
		Journal string
		Keys    struct{ Revision uint64 }
	}
	if err := json.Unmarshal(text, &note); err != nil {
		return keysVersion{}
	}
	return keysVersion{Journal: note.Journal, Revision: note.Keys.Revision}
}
