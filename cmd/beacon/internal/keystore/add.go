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
	if err != nil {
		return nil, refused(err)
	}
	if !s.exists {
		if err := s.create(ctx); err != nil {
			return nil, err
		}
	}
	return s.carryOut(ctx, steps, folder, nil)
}

func (s *Store) checkAdd(st *step) error {
	m := st.Mailbox
	switch {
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
	if selected.hasKeys() {
		return s.planWithKeys(ctx, selected, check)
	}
	// The first look leaves no trace of a refusal. If keys are to be written, only the second look,
	// under the lock, counts.
	steps, err := s.planInFolder(ctx, selected, folder, suffix, check)
	if err != nil {
		return nil, err
	}
	lacksKey := func(st step) bool { return st.to == nil }
	writesKeys := suffix != "" || slices.ContainsFunc(steps, lacksKey)
	if !writesKeys {
		return steps, nil
	}
	if err := folder.lock(); err != nil {
		return nil, err
	}
	return s.planInFolder(ctx, selected, folder, suffix, check)
}

func (s *Store) planWithKeys(ctx context.Context, selected *Selection, check func(*step) error) ([]step, error) {
	steps, err := selected.readKeys(ctx, s.raida)
	if err != nil {
		return nil, err
	}
	for i := range steps {
		if err := s.decide(ctx, &steps[i], check); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func (s *Store) planInFolder(ctx context.Context, selected *Selection, folder *keyFolder, suffix string, check func(*step) error) ([]step, error) {
	steps := make([]step, 0, len(selected.mailboxes))
	for _, m := range selected.mailboxes {
		st, err := folder.find(m, suffix, s.raida)
		if err != nil {
			return nil, err
		}
		if err := s.decide(ctx, &st, check); err != nil {
			return nil, err
		}
		steps = append(steps, st)
	}
	return steps, nil
}

// decide looks up a step's coin, and has check refuse the step or set its outcome.
func (s *Store) decide(ctx context.Context, st *step, check func(*step) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	an, err := s.an(st.Mailbox)
	if err != nil {
		return err
	}
	st.from = an
	return check(st)
}

// carryOut does the steps a batch at a time, and then calls finish, if any, for the batch.
func (s *Store) carryOut(ctx context.Context, steps []step, folder *keyFolder, finish func([]step) error) ([]Result, error) {
	results := make([]Result, 0, len(steps))
	for batch := range slices.Chunk(steps, batchSize) {
		err := s.change(ctx, batch, folder)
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
	if err := ctx.Err(); err != nil {
		return err
	}
	var files []osfile.File
	var changes []coins.Change
	for _, st := range batch {
		if st.to == nil {
			key := newKey(st.Mailbox)
			st.to = new(key.ANs[s.raida])
			files = append(files, keyFile(st.File, key))
		}
		if st.Outcome != Unchanged {
			changes = append(changes, coins.Change{Mailbox: st.Mailbox, From: st.from, To: st.to})
		}
	}
	if err := folder.save(files); err != nil {
		return err
	}
	if len(changes) == 0 {
		return nil
	}
	err := s.Commit(ctx, changes)
	if errors.Is(err, coins.ErrIssued) || errors.Is(err, coins.ErrChanged) {
		folder.discard(files) // Another command was quicker, so these keys open nothing.
	}
	return err
}
