package main

// storeVerbs work on a data directory.
type storeVerbs struct{}
