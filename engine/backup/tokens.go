package backup

// Admin tokens
//
// A backup has the hashes of the store's tokens, and of those that were removed. It cannot know of a
// removal that came after its last update, and a token is often removed because it has leaked. So a
// restore admits none unless it is told to. Their holders lose nothing: the same secrets can be added again.

import (
	"bytes"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/engine/tokens"
)

// copyTokens takes the later of the store's and the backup's tokens, without any that the other has removed.
func (u *update) copyTokens(storeIsLater bool) error {
	c, hasCopy := u.last.find(datadir.TokensFile)
	stored, _, err := tokens.Copy{FS: u.store.fs, DataDir: u.store.dir}.Read()
	if err != nil {
		u.warn("the backup keeps the tokens that it had, since %v", err)
		u.keepTokens(c, hasCopy)
		return nil
	}
	if !hasCopy && stored.IsEmpty() {
		return nil
	}

	next := stored
	if hasCopy {
		copied, err := u.readTokens(c)
		switch {
		case isDamage(err):
			u.faults[c.Path] = err
		case err != nil:
			return err
		case storeIsLater:
			next = stored.WithRemovals(copied.Removed)
		default:
			next = copied.WithRemovals(stored.Removed)
		}
	}
	encoded, err := next.Encode()
	if err != nil {
		return err
	}
	return u.copySmallFile(datadir.TokensFile, encoded, c)
}

// keepTokens drops a copy that is bad too, which would only keep the backup from being restored.
func (u *update) keepTokens(c entry, hasCopy bool) {
	if hasCopy && u.faults[c.Path] == nil {
		u.next.Files = append(u.next.Files, c)
	}
}

func (j *job) readTokens(c entry) (tokens.Set, error) {
	var copied bytes.Buffer
	if err := j.sendCopy(&copied, c); err != nil {
		return tokens.Set{}, err
	}
	return tokens.Decode(copied.Bytes())
}

// describeTokens reports the backup's tokens, and returns them. It finds none in a copy that is damaged, of which
// check has warned.
func (j *job) describeTokens(m *manifest) (tokens.Set, error) {
	c, hasCopy := m.find(datadir.TokensFile)
	if !hasCopy {
		return tokens.Set{}, nil
	}
	set, err := j.readTokens(c)
	if isDamage(err) {
		return tokens.Set{}, nil
	}
	j.report.Tokens = set.Tokens
	return set, err
}

// restoreTokens always brings back which tokens were removed, so that none of those is added again by mistake.
func (j *job) restoreTokens(set tokens.Set, store folder) error {
	if !j.opts.KeepTokens {
		set.Tokens = nil
	}
	if set.IsEmpty() {
		return nil
	}
	return tokens.Copy{FS: store.fs, DataDir: store.dir}.Write(set, tokens.Origin{})
}
