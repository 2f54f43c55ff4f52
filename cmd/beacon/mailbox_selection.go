package main

import (
	"errors"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// selectionFlags are those that a purge and an unpurge share.
type selectionFlags struct {
	adminFlags
	Address      *qmail.Mailbox `arg:"" optional:"" help:"The mailbox, like 51.254@bit or 0:13310."`
	AllMailboxes bool           `help:"Every mailbox, in place of an address."`
	Sender       *qmail.Mailbox `placeholder:"ADDRESS" help:"Only Tells from this sender."`
	GUID         *qmail.GUID    `name:"guid" placeholder:"GUID" help:"Only this Tell."`
	Before       *cutoffFlag    `placeholder:"TIME" help:"Only Tells last published before this time."`
	Apply        bool           `help:"Do it. Without this nothing is changed."`
	All          bool           `help:"List every such Tell and sender, as --json does."`
}

func (f *selectionFlags) check(command *kong.Context) error {
	if f.AllMailboxes == (f.Address != nil) {
		return errors.New("name one mailbox, or give --all-mailboxes")
	}
	return checkOnce(command)
}

func (f *selectionFlags) selection() admin.Selection {
	s := admin.Selection{Mailbox: f.Address, AllMailboxes: f.AllMailboxes, Sender: f.Sender, GUID: f.GUID}
	if f.Before != nil {
		s.Before = f.Before.time()
	}
	return s
}

// watch shows progress on a terminal until done is called, and lists the Tells if that was asked for.
func watch(label string, list *tellList) (w admin.Watcher, done func()) {
	bar := newBar(label)
	return admin.Watcher{Visit: list.visitor(), Progress: bar.set}, bar.clear
}

// placeText is like "1@bit" or "1,901 mailboxes".
func placeText(mailbox *qmail.Mailbox, mailboxes int) string {
	if mailbox != nil {
		return mailbox.String()
	}
	return countOf(mailboxes, "mailbox")
}
