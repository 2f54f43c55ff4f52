package main

// clientVerbs talk to a beacon as a mail client does.
type clientVerbs struct{}
