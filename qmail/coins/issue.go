package coins

import (
	"errors"
	"fmt"

	"github.com/beacon/beacon/qmail"
)

// ErrIssued is wrapped by the refusal to give an issued coin another AN.
var ErrIssued = errors.New("already issued")

// IssueRange durably issues count coins with consecutive serials in the coin folder dir, with one
// [Apply] for each page. An issued coin is never overwritten. After an error, the pages before the
// one that failed stay issued.
func IssueRange(dir string, first qmail.Mailbox, count int, anOf func(qmail.Mailbox) qmail.AN) error {
	if _, _, ok := locate(first); !ok || count > int(MaxSerial-first.Serial)+1 {
		return fmt.Errorf("cannot issue %d from %s on: coin pages hold denominations %d to %d and serials up to %d",
			count, first, qmail.MinDenomination, qmail.MaxDenomination, MaxSerial)
	}
	next := first
	for count > 0 {
		leftInPage := coinsPerPage - int(next.Serial%coinsPerPage)
		changes := make([]Change, min(count, leftInPage))
		for i := range changes {
			changes[i] = Change{Mailbox: next, To: new(anOf(next))}
			next.Serial++
		}
		if err := Apply(dir, changes); err != nil {
			return err
		}
		count -= len(changes)
	}
	return nil
}
