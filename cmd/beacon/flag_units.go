package main

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/internal/duration"
)

// durationFlag is a time.Duration that also takes days, weeks and years. It is never negative.
type durationFlag time.Duration

func (d *durationFlag) UnmarshalText(text []byte) error {
	parsed, err := duration.Parse(string(text))
	*d = durationFlag(parsed)
	return err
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
