package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// Mailbox is all that is known about one address.
type Mailbox struct {
	Mailbox   qmail.Mailbox  `json:"mailbox"`
	Issued    *bool          `json:"issued,omitempty" jsonschema:"Absent if there is no coin folder to say, or it failed."`
	CoinError string         `json:"coin_error,omitempty"`
	Behind    string         `json:"behind,omitempty" jsonschema:"Why this node may lack the latest Tells."`
	Findings  []Finding      `json:"findings" jsonschema:"Why mail did or did not arrive, worst first."`
	Tells     int            `json:"tells"`
	Damaged   int            `json:"damaged"`
	Devices   []Device       `json:"devices"`
	Blocks    []engine.Block `json:"blocks" jsonschema:"Those that name this address, as the sender or as the recipient."`
	Digest
	Activity
}

// Mailbox implements Store.
func (l *Local) Mailbox(ctx context.Context, m qmail.Mailbox, visit func(Tell) error) (Mailbox, error) {
	box, err := l.readMailbox(ctx, m, visit)
	if err != nil {
		return Mailbox{}, err
	}
	box.Findings = findingsOf(&box)
	return box, nil
}

// Mailbox implements Store. A node first catches up, so that every node gives the same answer.
func (b *Beacon) Mailbox(ctx context.Context, m qmail.Mailbox, visit func(Tell) error) (Mailbox, error) {
	currency, err := b.engine.CatchUpWithCluster()
	if err != nil {
		return Mailbox{}, err
	}
	box, err := b.readMailbox(ctx, m, visit)
	if err != nil {
		return Mailbox{}, err
	}
	all, err := b.ask(ctx, question{Mailbox: &m})
	if err != nil {
		return Mailbox{}, err
	}
	box.Behind = errorText(currency.Behind)
	box.Activity = b.activity(all)
	box.Findings = findingsOf(&box)
	return box, nil
}

func (l *Local) readMailbox(ctx context.Context, m qmail.Mailbox, visit func(Tell) error) (Mailbox, error) {
	t := newTally(visit)
	if err := l.engine.InspectEach(ctx, m, t.add); err != nil {
		return Mailbox{}, err
	}
	isUnrelated := func(b engine.Block) bool { return b.Sender != m && (b.To == nil || *b.To != m) }
	box := Mailbox{
		Mailbox: m,
		Tells:   t.tells,
		Damaged: t.damaged,
		Devices: t.devices(),
		Blocks:  slices.DeleteFunc(l.engine.Blocks(), isUnrelated),
		Digest:  t.digest(),
	}
	if l.coins == "" {
		return box, nil
	}
	folder, err := coins.OpenFolder(l.coins)
	if err == nil {
		box.Issued, err = isIssued(folder, m)
	}
	box.CoinError = errorText(err)
	return box, nil
}

// isIssued returns nil with an error.
func isIssued(folder *coins.Folder, m qmail.Mailbox) (*bool, error) {
	err := folder.Issued(m)
	if err != nil && !errors.Is(err, coins.ErrNotIssued) {
		return nil, err
	}
	return new(err == nil), nil
}
