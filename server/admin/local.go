package admin

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server"
)

// Local is a Store that is open in this process.
type Local struct {
	engine        *engine.Engine
	quota         int           // Tells in a mailbox.
	retentionFlag time.Duration // What the store was opened with, or zero.
	coins         string
	server        *server.Server // Nil unless this process is the beacon.
}

// Open opens the store of a beacon that is not running. Nothing expires or is compressed
// meanwhile: that is left to the beacon.
func Open(ctx context.Context, dir string, opts engine.Options) (*Local, error) {
	opts.ManualUpkeep = true
	l := &Local{quota: quotaOf(opts.MaxTellsPerMailbox), retentionFlag: opts.Retention}
	if _, err := os.Stat(server.EmbeddedCoins(dir)); err == nil {
		l.coins = server.EmbeddedCoins(dir)
	}
	var err error
	if l.engine, err = engine.Open(ctx, dir, opts); err != nil {
		return nil, err
	}
	return l, nil
}

func quotaOf(option int) int { return cmp.Or(option, engine.DefaultMaxTellsPerMailbox) }

func (l *Local) beacon() *Beacon {
	if l.server == nil {
		return nil
	}
	return &Beacon{l.engine.Retention(), l.quota, l.server.NonDeliveries(), l.server.NonDeliveryCounts()}
}

// Summary implements Store.
func (l *Local) Summary(ctx context.Context) (s Summary, err error) {
	s = Summary{RAIDA: l.engine.RAIDA(), Stats: l.engine.Stats(), Beacon: l.beacon()}
	s.Refusal, s.Stats.Refusal = errorText(s.Stats.Refusal), nil
	s.Mailboxes, s.Tells, err = l.engine.Count(ctx)
	return s, err
}

// Mailbox implements Store.
func (l *Local) Mailbox(ctx context.Context, m qmail.Mailbox, visit func(*engine.HeldTell) error) (Mailbox, error) {
	status, err := l.engine.Status(m, 0)
	if err != nil {
		return Mailbox{}, err
	}
	box := Mailbox{Parked: status.Parked, Beacon: l.beacon()}
	if b := box.Beacon; b != nil {
		all := b.NonDeliveries
		b.NonDeliveries, b.Reasons = nil, map[string]uint64{}
		for _, n := range all {
			if n.Recipient == m || n.Sender == m {
				b.NonDeliveries = append(b.NonDeliveries, n)
				b.Reasons[n.Reason]++
			}
		}
	}
	box.Issued, err = l.issued(m)
	box.CoinError = errorText(err)
	return box, l.engine.InspectEach(ctx, m, visit)
}

func (l *Local) issued(m qmail.Mailbox) (*bool, error) {
	if l.coins == "" {
		return nil, nil
	}
	folder, err := coins.OpenFolder(l.coins)
	if err == nil {
		_, err = folder.AN(m)
	}
	if err != nil && !errors.Is(err, coins.ErrNotIssued) {
		return nil, err
	}
	return new(err == nil), nil
}

// Verify implements Store.
func (l *Local) Verify(ctx context.Context, progress func(done, total int64)) (Verification, error) {
	v, err := l.engine.Verify(ctx, progress)
	fault := errorText(v.IndexFault)
	v.IndexFault = nil
	return Verification{v, fault}, err
}

// Retire implements Store.
func (l *Local) Retire(_ context.Context, m qmail.Mailbox, d qmail.Device) (int, error) {
	return l.engine.Retire(m, d)
}

// Hold implements Store.
func (l *Local) Hold(context.Context) (backup.Source, func(), error) { return backup.Pin(l.engine) }

// Import implements Store. The Tells share a commit where the queue has room for them all.
func (l *Local) Import(ctx context.Context, tells []ImportedTell, preview bool) ([]Verdict, error) {
	var pending sync.WaitGroup
	done := func(*engine.Write) { pending.Done() }
	writes := make([]engine.Write, len(tells))
	var err error
	for i := 0; i < len(tells) && err == nil; i++ {
		t := tells[i]
		writes[i] = engine.Write{Done: done, Publication: engine.Publication{
			Record: t.Record, To: []qmail.Mailbox{t.Mailbox}, FileTime: t.FileTime, Preview: preview,
		}}
		pending.Add(1)
		if err = l.submit(ctx, &writes[i]); err != nil {
			pending.Done()
		}
	}
	l.engine.Commit()
	pending.Wait()
	if err != nil {
		return nil, err
	}
	return l.verdicts(writes)
}

// submit gives way to the beacon's clients while the queue is full.
func (l *Local) submit(ctx context.Context, w *engine.Write) error {
	for ctx.Err() == nil {
		if err := l.engine.Submit(w); !errors.Is(err, engine.ErrBusy) {
			return err
		}
		l.engine.Commit()
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

func (l *Local) verdicts(writes []engine.Write) ([]Verdict, error) {
	verdicts := make([]Verdict, len(writes))
	for i, w := range writes {
		if w.Err != nil {
			return nil, w.Err
		}
		verdicts[i].Outcome = w.Outcomes[0]
		switch m := w.Publication.To[0]; {
		case !w.Publication.Preview:
		case i > 0 && m == writes[i-1].Publication.To[0]:
			verdicts[i].Room = verdicts[i-1].Room
		default:
			status, err := l.engine.Status(m, 0)
			if err != nil {
				return nil, err
			}
			verdicts[i].Room = l.quota - status.Retained
		}
	}
	return verdicts, nil
}

// Close implements Store.
func (l *Local) Close() error { return l.engine.Close() }
