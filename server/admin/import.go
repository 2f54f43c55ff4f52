package admin

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// ImportedTell is one file of an import.
type ImportedTell struct {
	Mailbox  qmail.Mailbox `json:"mailbox"`
	Record   qmail.Record  `json:"record"`
	FileTime time.Time     `json:"file_time"`
}

// Verdict is what an import did or would do with a Tell.
type Verdict struct {
	Outcome engine.Outcome `json:"outcome"`
	Room    int            `json:"room,omitempty"` // In a preview, how many more Tells the mailbox can take.
}

// Import implements Store. The Tells share a commit where the queue has room for them all.
func (l *Local) Import(ctx context.Context, tells []ImportedTell, preview bool) ([]Verdict, error) {
	writes := make([]engine.Write, len(tells))
	for i, t := range tells {
		writes[i].Publication = engine.Publication{
			Record:   t.Record,
			To:       []qmail.Mailbox{t.Mailbox},
			FileTime: t.FileTime,
			Preview:  preview,
		}
	}
	if err := l.commitInOrder(ctx, writes); err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(writes))
	for i := range writes {
		if writes[i].Err != nil {
			return nil, writes[i].Err
		}
		verdicts[i].Outcome = writes[i].Outcomes[0]
	}
	if preview {
		if err := l.addRoom(verdicts, tells); err != nil {
			return nil, err
		}
	}
	return verdicts, nil
}

// commitInOrder stops at the first write that cannot be submitted. It returns only when the engine is
// done with all that were.
func (l *Local) commitInOrder(ctx context.Context, writes []engine.Write) error {
	var pending sync.WaitGroup
	done := func(*engine.Write) { pending.Done() }
	defer func() {
		l.engine.Lead()
		pending.Wait()
	}()
	for i := range writes {
		writes[i].Done = done
		pending.Add(1)
		if err := l.submit(ctx, &writes[i]); err != nil {
			pending.Done()
			return err
		}
	}
	return nil
}

// submit gives way to the beacon's clients while the queue is full.
func (l *Local) submit(ctx context.Context, w *engine.Write) error {
	for ctx.Err() == nil {
		if err := l.engine.Submit(w); !errors.Is(err, engine.ErrBusy) {
			return err
		}
		l.engine.Lead()
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

// addRoom fills in Verdict.Room. It counts a mailbox once for each run of its Tells.
func (l *Local) addRoom(verdicts []Verdict, tells []ImportedTell) error {
	for i, t := range tells {
		if i > 0 && t.Mailbox == tells[i-1].Mailbox {
			verdicts[i].Room = verdicts[i-1].Room
			continue
		}
		status, err := l.engine.Status(t.Mailbox, 0)
		if err != nil {
			return err
		}
		verdicts[i].Room = l.quota - status.Retained
	}
	return nil
}
