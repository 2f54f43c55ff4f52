package qmail

// Envelope is what a Tell says beside its record: who gets it, and who pays. No recipient sees it.
type Envelope struct {
	Recipients []Recipient
	// FeeLocker is offered for each recipient who has none of their own.
	FeeLocker Locker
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
