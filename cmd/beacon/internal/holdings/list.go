package holdings

import (
	"cmp"
	"errors"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// Mailbox is one line of a list of mailboxes.
type Mailbox struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Tells   int           `json:"tells"`
	Issued  *bool         `json:"issued,omitempty"` // Nil without a coin folder to say.
}

var issued, notIssued = new(true), new(false)

func compareMailboxes(a, b qmail.Mailbox) int {
	return cmp.Or(cmp.Compare(a.Denomination, b.Denomination), cmp.Compare(a.Serial, b.Serial))
}

// List returns the counted mailboxes in their order, and asks coinFolder, unless that is empty,
// whether each is issued.
func List(counts []engine.MailboxCount, coinFolder string) ([]Mailbox, error) {
	list := make([]Mailbox, len(counts))
	for i, c := range counts {
		list[i] = Mailbox{Mailbox: c.Mailbox, Tells: c.Tells}
	}
	if coinFolder == "" {
		return list, nil
	}
	folder, err := coins.OpenFolder(coinFolder)
	if err != nil {
		return list, err
	}
	for i := range list {
		err := folder.Issued(list[i].Mailbox)
		switch {
		case err == nil:
			list[i].Issued = issued
		case errors.Is(err, coins.ErrNotIssued):
			list[i].Issued = notIssued
		default:
			return list, err
		}
	}
	return list, nil
}

// Complete adds the folder's other coins to a list, as empty mailboxes, and sorts it by address.
func Complete(list []Mailbox, coinFolder string) ([]Mailbox, error) {
	byAddress := func(a, b Mailbox) int { return compareMailboxes(a.Mailbox, b.Mailbox) }
	slices.SortFunc(list, byAddress)
	if coinFolder == "" {
		return list, nil
	}
	withTells := list // This part stays sorted while the list grows.
	err := coins.Each(coinFolder, func(m qmail.Mailbox, _ qmail.AN) error {
		if _, listed := slices.BinarySearchFunc(withTells, Mailbox{Mailbox: m}, byAddress); !listed {
			list = append(list, Mailbox{Mailbox: m, Issued: issued})
		}
		return nil
	})
	slices.SortFunc(list, byAddress)
	return list, err
}
