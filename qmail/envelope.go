package qmail

// Envelope is what a Tell says beside its record: who gets it, and who pays. No recipient sees it.
type Envelope struct {
	Recipients []Recipient
	// FeeLocker is offered for each recipient who has none of their own.
	FeeLocker Locker
}

// EnvelopeTo addresses a Tell to mailboxes, all of the kind To, and offers no fee.
func EnvelopeTo(mailboxes ...Mailbox) Envelope {
	recipients := make([]Recipient, len(mailboxes))
	for i, mailbox := range mailboxes {
		recipients[i].Mailbox = mailbox
	}
	return Envelope{Recipients: recipients}
}

// Recipient is one address of a Tell.
type Recipient struct {
	Mailbox Mailbox
	Kind    RecipientKind
	// FeeLocker holds the recipient's inbox fee.
	FeeLocker Locker
}

// RecipientKind says how a mail is addressed to a recipient. A beacon treats all kinds alike.
type RecipientKind uint8

// The kinds of recipient. The values are those on the wire.
const (
	To  RecipientKind = 0
	CC  RecipientKind = 1
	BCC RecipientKind = 2
)
