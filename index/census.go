package index

import (
	"cmp"
	"slices"
)

const maxCensusBands = 1 << 13

// census counts all Tells in bands of offsets, so that expiry can drop them without a read. Each
// publication starts as a band of its own, and neighbours are joined when there are too many.
type census []band

type band struct {
	first, last Offset
	tells       int64
}

func (c *census) add(rows []row, horizon Offset) {
	bands := *c
	for len(bands) > 0 && bands[0].last < horizon {
		bands = bands[1:]
	}
	for i := range rows {
		switch r, n := &rows[i], len(bands); {
		case r.change == putTell && n > 0 && bands[n-1].last >= r.Offset:
			bands[n-1].tells++
		case r.change == putTell:
			if n == maxCensusBands {
				bands = bands.joined()
			}
			bands = append(bands, band{r.Offset, r.Offset, 1})
		case r.change == removeTell:
			j, _ := slices.BinarySearchFunc(bands, r.Offset, func(b band, at Offset) int { return cmp.Compare(b.last, at) })
			if j < n && bands[j].first <= r.Offset && bands[j].tells > 0 {
				bands[j].tells--
			}
		}
	}
	*c = bands
}

// joined leaves at most half of the bands, since any two neighbours then exceed the limit.
func (c census) joined() census {
	limit, kept := c.from(0)/(maxCensusBands/4), c[:1]
	for _, b := range c[1:] {
		if last := &kept[len(kept)-1]; last.tells+b.tells <= limit {
			last.last, last.tells = b.last, last.tells+b.tells
		} else {
			kept = append(kept, b)
		}
	}
	return kept
}

// from counts the Tells from an offset on. It takes those of a band that it cuts as evenly spread.
func (c census) from(at Offset) (tells int64) {
	for _, b := range c {
		if b.first >= at {
			tells += b.tells
		} else if b.last >= at {
			tells += int64(float64(b.tells) * float64(b.last-at+1) / float64(b.last-b.first+1))
		}
	}
	return tells
}

func (c census) append(b []byte) []byte {
	b = appendVarints(b, uint64(len(c)))
	var end Offset
	for _, band := range c {
		b, end = appendVarints(b, uint64(band.first-end), uint64(band.last-band.first), uint64(band.tells)), band.last
	}
	return b
}

func (c *census) decode(d *decoder) {
	var end Offset
	for range min(d.uvarint(), maxCensusBands) {
		first := end + Offset(d.uvarint())
		end = first + Offset(d.uvarint())
		*c = append(*c, band{first, end, int64(d.uvarint())})
	}
}

// Tells is how many Tells all mailboxes hold, from memory alone. It is exact until Tells expire from
// an index of more than 8,192 publications, and then within about a two-thousandth.
func (x *Index) Tells() int64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.census.from(x.runs[len(x.runs)-1].checkpoint.Horizon)
}
