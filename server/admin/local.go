package admin

import (
	"cmp"
	"context"
	"errors"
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
	quota         int            // The most Tells in a mailbox.
	retentionFlag time.Duration  // What the store was opened with, or zero.
	coins         string         // The coin folder, or "" if there is none.
	server        *server.Server // Nil unless this process is the beacon.
}

// Open opens the store of a beacon that is not running. Nothing expires or is compressed
// meanwhile: that is left to the beacon.
func Open(ctx context.Context, dir string, opts engine.Options) (*Local, error) {
	opts.ManualUpkeep = true
	e, err := engine.Open(ctx, dir, opts)
	if err != nil {
		return nil, err
	}
	return &Local{
		engine:        e,
		quota:         quotaOf(opts.MaxTellsPerMailbox),
		retentionFlag: opts.Retention,
		coins:         embeddedCoins(dir),
	}, nil
}

func quotaOf(option int) int { return cmp.Or(option, engine.DefaultMaxTellsPerMailbox) }

// beacon returns nil unless this process is the beacon.
func (l *Local) beacon() *Beacon {
	if l.server == nil {
		return nil
	}
	return &Beacon{
		Retention:     l.engine.Retention(),
		Quota:         l.quota,
		NonDeliveries: l.server.NonDeliveries(),
		Reasons:       l.server.NonDeliveryCounts(),
	}
}

// Summary implements Store.
func (l *Local) Summary(ctx context.Context) (Summary, error) {
	s := Summary{RAIDA: l.engine.RAIDA(), Stats: l.engine.Stats(), Beacon: l.beacon()}
	s.Refusal = errorText(s.Stats.Refusal)
	s.Stats.Refusal = nil // An error cannot cross the socket.
	var err error
	s.Mailboxes, s.Tells, err = l.engine.Count(ctx)
	return s, err
}

// Mailbox implements Store.
func (l *Local) Mailbox(ctx context.Context, m qmail.Mailbox, visit func(*engine.HeldTell) error) (Mailbox, error) {
	status, err := l.engine.Status(m, 0)
	if err != nil {
		return Mailbox{}, err
	}
	issued, coinErr := l.issued(m)
	box := Mailbox{Parked: status.Parked, Issued: issued, CoinError: errorText(coinErr), Beacon: l.beacon()}
	if box.Beacon != nil {
		box.Beacon.keepOnly(m)
	}
	return box, l.engine.InspectEach(ctx, m, visit)
}

// keepOnly leaves the non-deliveries to or from one mailbox, and counts those anew.
func (b *Beacon) keepOnly(m qmail.Mailbox) {
	all := b.NonDeliveries
	b.NonDeliveries = nil
	b.Reasons = map[string]uint64{}
	for _, n := range all {
		if n.Recipient == m || n.Sender == m {
			b.NonDeliveries = append(b.NonDeliveries, n)
			b.Reasons[n.Reason]++
		}
	}
}

// issued returns nil if there is no coin folder to say.
func (l *Local) issued(m qmail.Mailbox) (*bool, error) {
	if l.coins == "" {
		return nil, nil
	}
	folder, err := coins.OpenFolder(l.coins)
	if err != nil {
		return nil, err
	}
	_, err = folder.AN(m)
	if errors.Is(err, coins.ErrNotIssued) {
		return new(false), nil
	}
	if err != nil {
		return nil, err
	}
	return new(true), nil
}

// Verify implements Store.
func (l *Local) Verify(ctx context.Context, progress func(done, total int64)) (Verification, error) {
	v, err := l.engine.Verify(ctx, progress)
	fault := errorText(v.IndexFault)
	v.IndexFault = nil
	return Verification{Verification: v, IndexFault: fault}, err
}

// Retire implements Store.
func (l *Local) Retire(_ context.Context, m qmail.Mailbox, d qmail.Device) (int, error) {
	return l.engine.Retire(m, d)
}

// Pin implements Store.
func (l *Local) Pin(context.Context) (backup.Source, func(), error) { return backup.Pin(l.engine) }

// Close implements Store.
func (l *Local) Close() error { return l.engine.Close() }
