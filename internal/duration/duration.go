// Package duration reads a length of time as people type it, and writes it back in the same form.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	year = 365 * day
)

var units = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond, "s": time.Second,
	"m": time.Minute, "min": time.Minute, "h": time.Hour, "d": day, "w": week, "y": year,
}

// term is a number and its unit. A duration is one or more of them.
var term = regexp.MustCompile(`([0-9]*\.?[0-9]+)([a-zµ]+)`)

// Parse reads a duration like 500ms, 15m, 15min, 1d12h, 2w or 1y. A year is 365 days.
func Parse(text string) (time.Duration, error) {
	d, ok := sum(strings.TrimSpace(text))
	if !ok {
		return 0, fmt.Errorf("%q is not a duration; write it like 500ms, 90s, 15min, 12h, 30d, 2w or 1y", text)
	}
	return d, nil
}

// ParseUnambiguous is Parse for a duration that decides what is erased. It refuses 3m, which people
// write for months as well as for minutes. Beside hours or seconds, as in 1h30m, an m is plain.
func ParseUnambiguous(text string) (time.Duration, error) {
	d, err := Parse(text)
	if err != nil {
		return 0, err
	}
	numbers := map[string]string{} // By unit.
	for _, t := range term.FindAllStringSubmatch(text, -1) {
		numbers[t[2]] = t[1]
	}
	number := numbers["m"]
	if number == "" || numbers["h"] != "" || numbers["s"] != "" {
		return d, nil
	}
	months, _ := strconv.ParseFloat(number, 64)
	return 0, fmt.Errorf("%q is ambiguous: write %smin for minutes, or %.0fd for months", text, number, 30*months)
}

func sum(text string) (total time.Duration, ok bool) {
	if text == "0" {
		return 0, true
	}
	if text == "" || term.ReplaceAllString(text, "") != "" {
		return 0, false
	}
	for _, t := range term.FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseFloat(t[1], 64) // Too large a number gives infinity.
		unit, known := units[t[2]]
		nanoseconds := math.Round(number * float64(unit))
		if !known || nanoseconds >= float64(math.MaxInt64-total) {
			return 0, false
		}
		total += time.Duration(nanoseconds)
	}
	return total, true
}

// Text writes a duration exactly, in a form that ParseUnambiguous reads, like 30d or 1h30min.
func Text(d time.Duration) string {
	if d == 0 {
		return "0s"
	}
	var text strings.Builder
	for _, name := range []string{"d", "h", "min", "s", "ms", "ns"} {
		if count := d / units[name]; count > 0 {
			fmt.Fprintf(&text, "%d%s", int64(count), name)
		}
		d %= units[name]
	}
	return text.String()
}
