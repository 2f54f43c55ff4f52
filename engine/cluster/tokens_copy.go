package cluster

// A node's copy of the tokens
//
// A node serves the tokens from memory, where they arrive with the keys (keys_copy.go). It also keeps them
// in its file of tokens, with the logged state that they are of. That file is for backups, for a store
// that leaves its cluster, and for a start while the bucket is lost.
//
// A node never stops following the journal for the tokens' sake. One that lacks them admits nobody, and
// a file that cannot be written is tried again.

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/tokens"
)

// tokensAt has all changes of tokens up to a state of the keys. It may have later ones too.
type tokensAt struct {
	set   tokens.Set
	state journal.KeyState
}

func (t *tokensAt) includes(state journal.KeyState) bool { return t != nil && t.state.Includes(state) }

// tokenFile is a data directory's file of tokens, as the members of one journal use it.
type tokenFile struct {
	tokens.Copy
	journalID string
}

func (s *stream) tokenFileIn(dir string, opts engine.Options) tokenFile {
	return tokenFile{Copy: tokens.Copy{FS: opts.FS, DataDir: dir}, journalID: s.names.id}
}

// read returns nil unless the file is known to have a state of this journal.
func (f tokenFile) read() *tokensAt {
	set, origin, err := f.Read()
	if err != nil || origin.Journal != f.journalID {
		return nil
	}
	return &tokensAt{set: set, state: journal.KeyState{Revision: journal.KeyRevision(origin.Revision), Refills: origin.Refills}}
}

// write does nothing if the file is right, so that a start on a full disk keeps it.
func (f tokenFile) write(t tokensAt) error {
	origin := tokens.Origin{Journal: f.journalID, Revision: uint64(t.state.Revision), Refills: t.state.Refills}
	stored, storedOrigin, err := f.Read()
	isRightState := storedOrigin == origin || t.state.Revision == 0 // Before any change there is nothing to note.
	if err == nil && isRightState && stored.Equal(t.set) {
		return nil
	}
	return f.Write(t.set, origin)
}

type tokenCopy struct {
	file   tokenFile
	logger *slog.Logger

	current atomic.Pointer[tokensAt] // Nil until this run has reached a state. Lookup reads it, and so takes no lock.

	mu        sync.Mutex // Held while current or the file changes. It guards isUnsaved.
	isUnsaved bool
}

// asOf returns false unless the copy has all changes up to a generation.
func (c *tokenCopy) asOf(generation journal.Generation) (tokens.Set, bool) {
	current := c.current.Load()
	if current == nil || current.state.Generation() < generation {
		return tokens.Set{}, false
	}
	return current.set, true
}

func (c *tokenCopy) has(state journal.KeyState) bool { return c.current.Load().includes(state) }

// revision is zero until the copy has reached a state.
func (c *tokenCopy) revision() journal.KeyRevision {
	current := c.current.Load()
	if current == nil {
		return 0
	}
	return current.state.Revision
}

// advance follows a read of all that the bucket has between two states. found is nil if the tokens were not among that.
func (c *tokenCopy) advance(from, to journal.KeyState, found *tokens.Set) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.current.Load()
	if found == nil {
		if !last.includes(from) {
			return
		}
		found = &last.set
	}
	if last != nil && len(last.set.Tokens) > 0 && found.IsEmpty() {
		c.logger.Error("the cluster has lost its tokens: add them again", "count", len(last.set.Tokens))
	}
	c.current.Store(&tokensAt{set: *found, state: to})
	c.saveLocked()
}

// recall reaches a state without the bucket, if it can.
func (c *tokenCopy) recall(state journal.KeyState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.has(state) {
		return
	}
	if state.Revision == 0 {
		c.current.Store(&tokensAt{state: state})
		return
	}
	if stored := c.file.read(); stored.includes(state) {
		c.current.Store(stored)
	}
}

// retrySave writes the file if the last attempt failed.
func (c *tokenCopy) retrySave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isUnsaved {
		c.saveLocked()
	}
}

func (c *tokenCopy) saveLocked() {
	err := c.file.write(*c.current.Load())
	if err != nil && !c.isUnsaved {
		c.logger.Warn("cannot save this node's copy of the tokens, so a backup from here lacks them; still trying", "error", err)
	}
	c.isUnsaved = err != nil
}
