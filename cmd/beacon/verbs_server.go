package main

// serverVerbs run a beacon and issue its mailboxes.
type serverVerbs struct {
	Serve   serveVerb    `cmd:"" help:"Run a beacon."`
	Mailbox mailboxVerbs `cmd:"" help:"Issue mailboxes in the embedded key store."`
}
