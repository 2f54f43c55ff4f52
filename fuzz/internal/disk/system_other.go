//go:build !unix

package disk

func system(uint64) any { return nil }
