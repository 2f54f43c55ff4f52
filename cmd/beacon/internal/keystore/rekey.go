package keystore

import (
	"context"
	"strings"
)

// newSuffix ends a new key's name until its coin has it. A client can use the file as it is.
const newSuffix = ".new"

// Rekey gives issued mailboxes the selection's keys, or else new ones in the folder keys. A file
// that had a new key's name is kept under another: the mailbox's second beacon still wants that
// key, and it may be a coin's only copy.
func (s *Store) Rekey(ctx context.Context, selected *Selection, keys string) ([]Result, error) {
	folder := &keyFolder{dir: keys}
	defer folder.unlock()
	steps, err := s.plan(ctx, selected, folder, newSuffix, func(st *step) error {
		switch {
		case st.from == nil:
			return s.notIssued(st.Mailbox)
		case selected.hasKeys() && st.from.Equal(*st.to):
			st.Outcome = Unchanged
		default:
			st.Outcome = Rekeyed
		}
		return nil
	})
	if err != nil {
		return nil, refused(err)
	}
	if selected.hasKeys() {
		return s.carryOut(ctx, steps, folder, nil)
	}
	return s.carryOut(ctx, steps, folder, func(batch []step) error {
		for i := range batch {
			st := &batch[i]
			name := strings.TrimSuffix(st.File, newSuffix)
			oldName, err := promote(st.File, name)
			if err != nil {
				return err
			}
			st.File = name
			st.OldFile = oldName
		}
		return folder.disk().Sync()
	})
}
