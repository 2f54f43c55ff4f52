package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

type blockVerbs struct {
	Add    blockAddVerb    `cmd:"" help:"Refuse a sender's Tells, for one recipient or for all."`
	Remove blockRemoveVerb `cmd:"" help:"Lift a block."`
	List   blockListVerb   `cmd:"" help:"List the blocks."`
}

type blockFlags struct {
	adminFlags
	Senders []qmail.Mailbox `arg:"" name:"sender" help:"Senders, like 51.254@bit or 0:13310."`
	To      *qmail.Mailbox  `placeholder:"ADDRESS" help:"The one recipient for whom it holds (default: every recipient)."`
}

func (*blockFlags) Validate(command *kong.Context) error { return checkOnce(command) }

// change makes a change, and reports it with the blocks that these senders then have.
func (f *blockFlags) change(ctx context.Context, verb string, change func(admin.Store, context.Context, []engine.Block) (int, error)) (blockReport, error) {
	r := blockReport{verb: verb}
	named := map[qmail.Mailbox]bool{}
	var blocks []engine.Block
	for _, sender := range f.Senders {
		named[sender] = true
		blocks = append(blocks, engine.Block{Sender: sender, To: f.To})
	}
	err := f.withStore(ctx, engine.Options{}, func(store admin.Store) error {
		changed, err := change(store, ctx, blocks)
		if err != nil {
			return err
		}
		r.Changed = changed
		r.Blocks, err = store.Blocks(ctx)
		return err
	})
	r.Blocks = orEmpty(slices.DeleteFunc(r.Blocks, func(b engine.Block) bool { return !named[b.Sender] }))
	return r, interrupted(ctx, err, "run it again to be sure")
}

type blockAddVerb struct{ blockFlags }

func (*blockAddVerb) Help() string {
	return `Works on a running beacon, and lasts until it is removed. A blocked Tell gets status 236, pays no fee and shows as a non-delivery. Tells that are held already stay: "mailbox purge" removes them. A store takes ` + humanize.Comma(engine.MaxBlocks) + ` blocks. Do the same on the second beacon.

Examples:

    beacon block add 66@bit --to 51.254@bit
    beacon block add 66@bit 67@bit --json`
}

func (v *blockAddVerb) Run(ctx context.Context) error {
	r, err := v.change(ctx, "Added", admin.Store.Block)
	if err != nil {
		return err
	}
	return printReport(r, v.JSON)
}

type blockRemoveVerb struct{ blockFlags }

func (*blockRemoveVerb) Help() string {
	return `Works on a running beacon. Name the block as it was added: one for every recipient and one with --to are separate. It exits 1 if there is no such block.

Examples:

    beacon block remove 66@bit --to 51.254@bit
    beacon block remove 66@bit --json`
}

func (v *blockRemoveVerb) Run(ctx context.Context) error {
	r, err := v.change(ctx, "Removed", admin.Store.Unblock)
	switch {
	case err != nil:
		return err
	case r.Changed > 0:
		return printReport(r, v.JSON)
	case len(r.Blocks) > 0:
		return fmt.Errorf("there is no such block, but %s is blocked for %s; check --to", r.Blocks[0].Sender, recipientText(r.Blocks[0]))
	}
	return errors.New(`there is no such block; see "beacon block list"`)
}

type blockReport struct {
	Changed int            `json:"changed"`
	Blocks  []engine.Block `json:"blocks"` // All that the named senders now have.
	verb    string
}

func (r blockReport) describe(w io.Writer) {
	printRow(w, "%s %s.", r.verb, countOf(r.Changed, "block"))
	for _, b := range r.Blocks {
		printRow(w, "%s is blocked for %s.", b.Sender, recipientText(b))
	}
}

func recipientText(b engine.Block) string {
	if b.To == nil {
		return "every recipient"
	}
	return b.To.String()
}

type blockListVerb struct{ adminFlags }

func (*blockListVerb) Help() string {
	return `Examples:

    beacon block list --data /var/lib/beacon
    beacon block list --json | jq -r '.blocks[].sender'`
}

func (v *blockListVerb) Run(ctx context.Context) error {
	r := blockListReport{Limit: engine.MaxBlocks}
	err := v.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) error {
		blocks, err := store.Blocks(ctx)
		r.Blocks = orEmpty(blocks)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	return printReport(r, v.JSON)
}

type blockListReport struct {
	Blocks []engine.Block `json:"blocks"`
	Limit  int64          `json:"max_blocks"`
}

func (r blockListReport) describe(w io.Writer) {
	if len(r.Blocks) > 0 {
		printRow(w, "SENDER\tBLOCKED FOR")
	}
	for _, b := range r.Blocks {
		printRow(w, "%s\t%s", b.Sender, recipientText(b))
	}
	printRow(w, "%s, of at most %s.", countOf(len(r.Blocks), "block"), humanize.Comma(r.Limit))
}
