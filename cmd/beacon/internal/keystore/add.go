package keystore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// batchSize bounds the key files in memory, and lets them share their syncs.
const batchSize = 8192

// step is what one mailbox needs.
type step struct {
	Result
	from *qmail.AN // The coin's, now.
	to   *qmail.AN // The key file's. Nil while that is yet to be made.
}

// Add issues the selected mailboxes, and checks them all before it changes anything. Without key
// files in the selection, it uses those that are in the folder keys and makes the others there.
func (s *Store) Add(ctx context.Context, selected *Selection, keys string) ([]Result, error) {
	folder := &keyFolder{dir: keys}
	defer folder.unlock()
	steps, err := s.plan(ctx, selected, folder, "", s.checkAdd)
	if err == nil && !s.exists {
		err = s.create(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s.carryOut(ctx, steps, folder, nil)
}

func (s *Store) checkAdd(st *step) error {
	switch m := st.Mailbox; {
	case m.Serial > coins.MaxSerial:
		return fmt.Errorf("%s cannot be issued: the highest mailbox is %s", m, qmail.Mailbox{Denomination: m.Denomination, Serial: coins.MaxSerial})
	case st.from == nil && st.to == nil:
		st.Outcome = Issued
	case st.from == nil:
		st.Outcome = Enrolled
	case st.to == nil:
		return fmt.Errorf("%s is already issued, and its key file is not %s; use the key made then, or give it a new one with \"beacon mailbox rekey\"", m, st.File)
	case !st.from.Equal(*st.to):
		return fmt.Errorf("%s is already issued with a key other than %s, and only \"beacon mailbox rekey\" changes an issued coin", m, st.File)
	default:
		st.Outcome = Unchanged
	}
	return nil
}

// plan finds each mailbox's coin and key: the selection's, or else the one in the folder under the
// key's name and suffix. If keys are to be made, it returns with the folder locked.
func (s *Store) plan(ctx context.Context, selected *Selection, folder *keyFolder, suffix string, check func(*step) error) ([]step, error) {
	steps, err := selected.readKeys(ctx, s.raida)
	if err != nil {
		return nil, refused(err)
	}
	inFolder := len(steps) == 0
	if inFolder {
		steps = make([]step, len(selected.mailboxes))
	}
	look := func() (err error) {
		for i := 0; i < len(steps) && err == nil; i++ {
			if inFolder {
				steps[i], err = folder.find(selected.mailboxes[i], suffix, s.raida)
			}
			if err == nil {
				steps[i].from, err = s.an(steps[i].Mailbox)
			}
			if err == nil {
				err = errors.Join(check(&steps[i]), ctx.Err())
			}
		}
		return err
	}
	// The first look leaves no trace of a refusal. Only the second, under the lock, counts.
	if err = look(); err == nil && inFolder && (suffix != "" || slices.ContainsFunc(steps, func(st step) bool { return st.to == nil })) {
		if err = folder.lock(); err == nil {
			err = look()
		}
	}
	if err != nil {
		return nil, refused(err)
	}
	return steps, nil
}

// carryOut does the steps a batch at a time, and then calls finish, if any, for the batch.
func (s *Store) carryOut(ctx context.Context, steps []step, folder *keyFolder, finish func([]step) error) ([]Result, error) {
	results := make([]Result, 0, len(steps))
	for batch := range slices.Chunk(steps, batchSize) {
		err := ctx.Err()
		if err == nil {
			err = s.change(ctx, batch, folder)
		}
		if err == nil && finish != nil {
			err = finish(batch)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; %d of %d are done, and the same command does the rest", err, len(results), len(steps))
		}
		for _, st := range batch {
			results = append(results, st.Result)
		}
		s.OnProgress(int64(len(results)), int64(len(steps)))
	}
	return results, nil
}

// change saves the new keys first: a coin issued without its key file could never be used. They
// stay after a failure, which may have come too late to stop the change.
func (s *Store) change(ctx context.Context, batch []step, folder *keyFolder) error {
	var files []osfile.File
	var changes []coins.Change
	for _, st := range batch {
		if st.to == nil {
			key := newKey(st.Mailbox)
			st.to, files = new(key.ANs[s.raida]), append(files, keyFile(st.File, key))
		}
		if st.Outcome != Unchanged {
			changes = append(changes, coins.Change{Mailbox: st.Mailbox, From: st.from, To: st.to})
		}
	}
	if err := folder.save(files); err != nil || len(changes) == 0 {
		return err
	}
	err := s.Commit(ctx, changes)
	if errors.Is(err, coins.ErrIssued) || errors.Is(err, coins.ErrChanged) {
		folder.discard(files) // Another command was quicker, so these keys open nothing.
	}
	return err
}
