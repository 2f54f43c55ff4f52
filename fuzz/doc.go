// Package fuzz holds the proof that Beacon loses nothing it has accepted: a fault simulation against
// a reference model, a named test for each fault, histories checked for linearizability, and fuzz
// targets for every parser. It exports nothing. docs/testing.md maps promises to tests.
package fuzz
