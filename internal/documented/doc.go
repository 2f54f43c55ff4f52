// Package documented guards the Go names that the manual shows, which are the only ones promised
// to other programs. It holds nothing but tests.
//
// This package covers the present manual. Each folder below it is named for a release, and holds
// that release's examples and the names in its prose. Those files are never edited: if one stops
// compiling, a program that was written from that manual has stopped compiling too.
//
// The clients' examples need a beacon, so the tests of cmd/beacon run them.
// docs/contributing.md says how to add a release.
package documented
