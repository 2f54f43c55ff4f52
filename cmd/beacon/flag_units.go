package main

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// durationFlag is a time.Duration that also takes days, as in 30d or 1d12h. It is never negative.
type durationFlag time.Duration

func (d *durationFlag) UnmarshalText(text []byte) error {
	parsed, ok := parseDays(strings.TrimSpace(string(text)))
	if !ok {
		return fmt.Errorf("%q is not a duration; write it like 500ms, 90s, 15m, 12h or 30d", text)
	}
	*d = durationFlag(parsed)
	return nil
}

func parseDays(text string) (d time.Duration, ok bool) {
	const day = 24 * time.Hour
	if number, rest, found := strings.Cut(text, "d"); found {
		days, err := strconv.ParseFloat(number, 64)
		if err != nil || !(days >= 0 && days < float64(math.MaxInt64/day)) {
			return 0, false
		}
		if d, text = time.Duration(days*float64(day)), rest; rest == "" {
			return d, true
		}
	}
	rest, err := time.ParseDuration(text)
	return d + rest, err == nil && rest >= 0 && d+rest >= 0
}

// sizeFlag is a number of bytes that takes units, as in 64MiB or 2GB.
type sizeFlag int64

// decimalComma matches 1,5GB, which the parser would take for 15GB.
var decimalComma = regexp.MustCompile(`,\d{0,2}(\D|$)`)

func (s *sizeFlag) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || size > math.MaxInt64 || decimalComma.Match(text) {
		return fmt.Errorf("%q is not a size; write it like 4096, 64KiB, 256MiB or 2GB", text)
	}
	*s = sizeFlag(size)
	return nil
}
