//go:build !unix

package main

// onReaderGone does nothing where no beacon can write a store to follow.
func onReaderGone(func()) {}
