package importer

import (
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// Purges says when each Tell was last purged from its mailbox. raidax keeps the file of such a
// Tell, and the store would take it as new.
type Purges map[purgedTell]time.Time

type purgedTell struct {
	mailbox qmail.Mailbox
	guid    qmail.GUID
}

// Note takes the events of a log, in order.
func (p Purges) Note(ev *admin.Event) {
	for _, guid := range ev.Purged {
		p[purgedTell{*ev.Mailbox, guid}] = time.Time(ev.Time)
	}
}

// covers is false for a file that was written after the purge: its sender has sent it again.
func (p Purges) covers(f file) bool {
	purgedAt, found := p[purgedTell{f.Mailbox, f.Record.GUID()}]
	return found && !f.FileTime.After(purgedAt)
}
