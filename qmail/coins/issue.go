package coins

import (
	"errors"
	"fmt"

	"github.com/beacon/beacon/qmail"
)

// ErrIssued is wrapped by the refusal to give an issued coin another AN.
var ErrIssued = errors.New("already issued")

// Issue durably gives a coin its AN in the coin folder dir, which it creates if need be. A server
// may be reading the folder. Repeating a call changes nothing, and an issued coin is never
// overwritten.
func Issue(dir string, m qmail.Mailbox, an qmail.AN) error {
	return IssueRange(dir, m, 1, func(qmail.Mailbox) qmail.AN { return an })
}

// IssueRange is Issue for count coins with consecutive serials, at one write for each page.
// After an error, the pages before the one that failed stay issued.
func IssueRange(dir string, first qmail.Mailbox, count int, anOf func(qmail.Mailbox) qmail.AN) error {
	if _, _, ok := locate(first); !ok || count > int(MaxSerial-first.Serial)+1 {
		return fmt.Errorf("cannot issue %d from %s on: coin pages hold denominations %d to %d and serials up to %d",
			count, first, qmail.MinDenomination, qmail.MaxDenomination, MaxSerial)
	}
	for count > 0 {
		changes := make([]Change, min(count, coinsPerPage-int(first.Serial%coinsPerPage)))
		for i := range changes {
			changes[i] = Change{Mailbox: first, To: new(anOf(first))}
			first.Serial++
		}
		if err := Apply(dir, changes); err != nil {
			return err
		}
		count -= len(changes)
	}
	return nil
}
