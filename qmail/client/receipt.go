package client

import (
	"fmt"
	"slices"
	"strings"

	"github.com/beacon/beacon/qmail"
)

// Receipt says where a Tell went.
type Receipt struct {
	// Fates has an entry for each mailbox, in the order of the envelope.
	Fates []Fate
	// Server is the beacon that took the Tell for the first recipient who got it.
	Server Server
	// Failures says why beacons did not take it for recipients who then got it from a later one.
	// Each cause is listed once.
	Failures []error
}

// Fate is what became of a Tell for one recipient.
type Fate struct {
	Recipient qmail.Recipient // With the fee locker that was offered for it.
	Delivered bool
	Server    Server  // The beacon that has it on disk, if it was delivered.
	Failures  []error // Why each beacon that was tried did not take it.
}

// Err is nil if the recipient got the Tell, and else wraps the failure of each beacon.
func (f Fate) Err() error {
	if f.Delivered {
		return nil
	}
	return failures(f.Failures)
}

// Retryable reports whether the recipient got nothing, and the same Tell may reach it later.
func (f Fate) Retryable() bool {
	return !f.Delivered && slices.ContainsFunc(f.Failures, isTemporary)
}

// Missed is the envelope that repeats the Tell for just those who got nothing, with their kinds
// and fee lockers. Send it with the same record.
func (r Receipt) Missed() qmail.Envelope {
	var missed qmail.Envelope
	for _, fate := range r.Fates {
		if !fate.Delivered {
			missed.Recipients = append(missed.Recipients, fate.Recipient)
		}
	}
	return missed
}

func newReceipt(fates []Fate) Receipt {
	receipt := Receipt{Fates: fates}
	for _, fate := range fates {
		if !fate.Delivered {
			continue
		}
		if receipt.Server == (Server{}) {
			receipt.Server = fate.Server
		}
		receipt.Failures = appendDistinct(receipt.Failures, fate.Failures...)
	}
	return receipt
}

// appendDistinct appends each error whose text is new.
func appendDistinct(list []error, errs ...error) []error {
	for _, err := range errs {
		text := err.Error()
		if !slices.ContainsFunc(list, func(listed error) bool { return listed.Error() == text }) {
			list = append(list, err)
		}
	}
	return list
}

// err is nil if every recipient got the Tell.
func (r Receipt) err() error {
	var missed []string
	var temporary, final []error
	for _, fate := range r.Fates {
		if fate.Delivered {
			continue
		}
		missed = append(missed, fate.Recipient.Mailbox.String())
		for _, err := range fate.Failures {
			if isTemporary(err) {
				temporary = appendDistinct(temporary, err)
			} else {
				final = appendDistinct(final, err)
			}
		}
	}
	// The temporary ones come first, so that errors.As finds a status worth a retry if any is.
	causes := failures(slices.Concat(temporary, final))
	switch {
	case len(missed) == 0:
		return nil
	case len(r.Fates) > 1:
		return fmt.Errorf("%d of %d recipients got nothing (%s): %w", len(missed), len(r.Fates), strings.Join(missed, ", "), causes)
	case len(causes) > 1:
		return causes
	}
	return causes[0]
}
