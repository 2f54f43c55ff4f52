package main

// serverVerbs run a beacon and issue its mailboxes.
type serverVerbs struct{}
