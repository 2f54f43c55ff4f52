package index

import (
	"encoding/binary"
	"sort"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/log"
)

// census counts the Tells of all mailboxes in bands of offsets, so that expiry can drop them without a read.
//
// Invariants:
//
//   - The bands are in order and do not overlap, and there are at most maxCensusBands.
//   - Each publication starts as a band of its own, and neighbours are joined when there are too many. So
//     the count is exact, but for a joined band that the horizon cuts through.
//   - As with the tallies, Index.mu guards Index.census, and the worker keeps and stores another.
type census []band

const maxCensusBands = 1 << 13

type band struct {
	first, last log.Offset
	tells       int64
}

// Tells is how many Tells all mailboxes have, from memory alone. It is exact until Tells expire from
// an index of more than 8,192 publications, and then within about a two-thousandth.
func (x *Index) Tells() int64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.census.countFrom(x.openRunLocked().checkpoint.Horizon)
}

// add drops the bands that have expired, and counts some rows.
func (c *census) add(rows []row, horizon log.Offset) {
	bands := *c
	for len(bands) > 0 && bands[0].last < horizon {
		bands = bands[1:]
	}
	for i := range rows {
		switch rows[i].change {
		case putTell:
			bands = bands.withTell(rows[i].Offset)
		case removeTell:
			bands.subtract(rows[i].Offset)
		}
	}
	*c = bands
}

func (c census) withTell(at log.Offset) census {
	n := len(c)
	if n > 0 && c[n-1].last >= at { // It is another recipient of the last publication.
		c[n-1].tells++
		return c
	}
	if n == maxCensusBands {
		c = c.joined()
	}
	return append(c, band{first: at, last: at, tells: 1})
}

func (c census) subtract(at log.Offset) {
	i := sort.Search(len(c), func(i int) bool { return c[i].last >= at })
	inBand := i < len(c) && c[i].first <= at
	if inBand && c[i].tells > 0 {
		c[i].tells--
	}
}

// joined leaves about half of the bands at most, since any two neighbours then exceed the limit together.
func (c census) joined() census {
	limit := c.countFrom(0) / (maxCensusBands / 4)
	kept := c[:1]
	for _, b := range c[1:] {
		previous := &kept[len(kept)-1]
		if previous.tells+b.tells > limit {
			kept = append(kept, b)
			continue
		}
		previous.last = b.last
		previous.tells += b.tells
	}
	return kept
}

// countFrom counts the Tells from an offset on. It takes those of a band that it cuts as evenly spread.
func (c census) countFrom(at log.Offset) int64 {
	var tells int64
	for _, b := range c {
		switch {
		case b.first >= at:
			tells += b.tells
		case b.last >= at:
			width := float64(b.last - b.first + 1)
			counted := float64(b.last - at + 1)
			tells += int64(float64(b.tells) * counted / width)
		}
	}
	return tells
}

func (c census) appendTo(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(c)))
	var previousLast log.Offset
	for _, band := range c {
		b = appendUvarints(b, uint64(band.first-previousLast), uint64(band.last-band.first), uint64(band.tells))
		previousLast = band.last
	}
	return b
}

func decodeCensus(r *binread.Reader) census {
	c := make(census, min(r.Uvarint(), maxCensusBands))
	var previousLast log.Offset
	for i := range c {
		c[i].first = previousLast + log.Offset(r.Uvarint())
		c[i].last = c[i].first + log.Offset(r.Uvarint())
		c[i].tells = int64(r.Uvarint())
		previousLast = c[i].last
	}
	return c
}
