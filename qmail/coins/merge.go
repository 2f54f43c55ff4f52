package coins

import (
	"bytes"

	"github.com/beacon/beacon/qmail"
)

// This file compares two versions of a page's file, for a backup. An entry of zeros says nothing of its
// coin: it was never issued, or the folder has lost it. Any other has an AN, or the mark of a withdrawal.

// Difference counts coins of an earlier version of some pages.
type Difference struct {
	Lacking int // They were issued, and the later version says nothing of them.
	Changed int // It has another entry for them.

	FirstLacking qmail.Mailbox
}

// Add counts those of the page at a path. It leaves out a file that has not the name and size of a page.
func (d *Difference) Add(path string, earlier, later []byte) {
	id, isPage := pageAt(path)
	if !isPage || !arePages(earlier, later) {
		return
	}
	before, after := (*page)(earlier), (*page)(later)
	for index := range coinsPerPage {
		_, wasIssued := before.entry(index)
		switch {
		case before.isBlank(index), bytes.Equal(before.bytesOf(index), after.bytesOf(index)):
		case !after.isBlank(index):
			d.Changed++
		case wasIssued:
			if d.Lacking == 0 {
				d.FirstLacking = id.coinAt(index)
			}
			d.Lacking++
		}
	}
}

// MergePages returns the later version of a page, with the earlier's entry for each coin of which it
// says nothing. If either has not the size of a page, it returns the later as it is.
func MergePages(earlier, later []byte) []byte {
	if !arePages(earlier, later) {
		return later
	}
	before, merged := (*page)(earlier), page(later)
	for index := range coinsPerPage {
		if merged.isBlank(index) {
			copy(merged.bytesOf(index), before.bytesOf(index))
		}
	}
	return merged[:]
}

func arePages(a, b []byte) bool { return len(a) == pageSize && len(b) == pageSize }
