//go:build !linux

package index

func (f *filter) allocate(lines int) { f.lines = make([]cacheLine, lines) }
