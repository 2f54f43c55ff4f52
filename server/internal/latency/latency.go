// Package latency has a histogram of durations for Prometheus that can also be read back, which those of the
// metrics library cannot.
package latency

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// bounds are the buckets' upper ends, in seconds. One more bucket has all that is longer.
var bounds = [...]float64{.00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}

// Histogram is safe for concurrent use, and its zero value is empty.
type Histogram struct {
	buckets [len(bounds) + 1]atomic.Uint64
	sum     atomic.Uint64 // In nanoseconds.
}

// Add counts a duration, unless it is negative.
func (h *Histogram) Add(d time.Duration) {
	if d < 0 {
		return
	}
	seconds := d.Seconds()
	bucket := 0
	for bucket < len(bounds) && seconds > bounds[bucket] {
		bucket++
	}
	h.buckets[bucket].Add(1)
	h.sum.Add(uint64(d))
}

// Counts returns what has been counted so far.
func (h *Histogram) Counts() (counts Counts) {
	for i := range h.buckets {
		counts[i] = h.buckets[i].Load()
	}
	return counts
}

// Write writes the histogram in Prometheus's text format. The label, such as `command="tell"`, may be empty.
func (h *Histogram) Write(w io.Writer, name, label string) {
	var beforeBound, alone string
	if label != "" {
		beforeBound = label + ","
		alone = "{" + label + "}"
	}
	counts := h.Counts()
	var upToBound uint64
	for i, bound := range bounds {
		upToBound += counts[i]
		fmt.Fprintf(w, "%s_bucket{%sle=\"%v\"} %d\n", name, beforeBound, bound, upToBound)
	}
	fmt.Fprintf(w, "%s_bucket{%sle=\"+Inf\"} %d\n", name, beforeBound, counts.Total())
	fmt.Fprintf(w, "%s_sum%s %g\n", name, alone, float64(h.sum.Load())/float64(time.Second))
	fmt.Fprintf(w, "%s_count%s %d\n", name, alone, counts.Total())
}

// Counts has the number of durations in each bucket.
type Counts [len(bounds) + 1]uint64

// Total is the number in all buckets.
func (c Counts) Total() (total uint64) {
	for _, n := range c {
		total += n
	}
	return total
}

// Plus adds the counts of another histogram.
func (c Counts) Plus(other Counts) Counts {
	for i := range c {
		c[i] += other[i]
	}
	return c
}

// Since takes away earlier counts of the same histogram.
func (c Counts) Since(earlier Counts) Counts {
	for i := range c {
		c[i] -= earlier[i]
	}
	return c
}

// Quantile returns the seconds that a share of the durations did not exceed, or zero if there are none. Like
// Prometheus, it interpolates within a bucket, and never returns more than the last bound.
func (c Counts) Quantile(share float64) float64 {
	if c.Total() == 0 {
		return 0
	}
	rank := share * float64(c.Total())
	var lower float64
	for i, upper := range bounds {
		inBucket := float64(c[i])
		if inBucket > 0 && rank <= inBucket {
			return lower + (upper-lower)*rank/inBucket
		}
		rank -= inBucket
		lower = upper
	}
	return lower
}
