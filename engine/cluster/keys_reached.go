package cluster

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/internal/osfile"
)

const reachedFile = "reached.json"

// reachedNote is a file in a coin folder that says which state of a journal's keys the folder has.
// It is written after the keys, so the folder may have a later one.
type reachedNote struct {
	dir       string // If it is empty, there is no folder and no file.
	journalID string
}

// reachedRecord is the file's contents. Package backup reads it too.
type reachedRecord struct {
	Journal string           `json:"journal"`
	Keys    journal.KeyState `json:"keys"`
}

// read returns false unless the folder is known to have a state of this journal.
func (n reachedNote) read() (journal.KeyState, bool) {
	if n.dir == "" {
		return journal.KeyState{}, false
	}
	contents, err := os.ReadFile(filepath.Join(n.dir, reachedFile))
	if err != nil {
		return journal.KeyState{}, false
	}
	var record reachedRecord
	if err := json.Unmarshal(contents, &record); err != nil || record.Journal != n.journalID {
		return journal.KeyState{}, false
	}
	return record.Keys, true
}

// write does nothing if the file is right, so that a node starts on a full disk.
func (n reachedNote) write(state journal.KeyState) error {
	stored, isStored := n.read()
	if n.dir == "" || (isStored && stored == state) {
		return nil
	}
	contents, err := json.Marshal(reachedRecord{Journal: n.journalID, Keys: state})
	if err != nil {
		return err
	}
	folder := osfile.Dir{Path: n.dir}
	if err := folder.Make(); err != nil {
		return err
	}
	return osfile.Replace(folder, osfile.File{Name: reachedFile, Contents: contents})
}
