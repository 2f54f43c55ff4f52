package model

import (
	"context"
	"errors"

	"github.com/beacon/beacon/engine/cluster/journal"
)

// entryOverhead is about what JetStream stores with each entry.
const entryOverhead = 120

var errFull = errors.New("insufficient storage resources available")

// storage is how much a journal may hold. The journal's mu guards it.
type storage struct {
	limit     int64 // Zero for none.
	overflows int
}

// SetLimit has appends fail that would take the journal past a size. Zero lifts the limit.
func (j *Journal) SetLimit(bytes int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.storage.limit = bytes
}

// Overflows is how many appends have failed at the limit.
func (j *Journal) Overflows() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.storage.overflows
}

// Usage is a journal.Config.Usage.
func (j *Journal) Usage(context.Context) (journal.Usage, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	usage := journal.Usage{Bytes: j.size(), Limit: j.storage.limit, LimitedBy: "the model's limit"}
	if usage.Limit == 0 {
		usage.Limit = journal.Unlimited
	}
	return usage, nil
}

// size counts the entries that are not purged. The caller holds mu.
func (j *Journal) size() (bytes int64) {
	for _, entry := range j.entries[min(j.purged, j.last()):] {
		bytes += int64(len(entry)) + entryOverhead
	}
	return bytes
}

// checkRoom counts an overflow if an entry does not fit. The caller holds mu.
func (j *Journal) checkRoom(entry []byte) error {
	if j.storage.limit == 0 || j.size()+int64(len(entry))+entryOverhead <= j.storage.limit {
		return nil
	}
	j.storage.overflows++
	return errFull
}
