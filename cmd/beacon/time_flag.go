package main

import (
	"strings"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/when"
)

// timeFlag is a moment as people type it: what when.Parse reads, or a duration that long ago. It
// is zero if the flag was not given, and prints with its zone.
type timeFlag time.Time

func (f *timeFlag) UnmarshalText(text []byte) error {
	now := time.Now().Truncate(time.Millisecond) // As the log keeps it.
	span := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.Join(strings.Fields(string(text)), "")), "-"), "ago")
	var ago durationFlag
	if span != "0" && ago.UnmarshalText([]byte(span)) == nil { // A bare number is never a time.
		*f = timeFlag(now.Add(-time.Duration(ago)))
		return nil
	}
	t, err := when.Parse(string(text), now)
	*f = timeFlag(t)
	return err
}

func (f timeFlag) time() time.Time { return time.Time(f) }

func (f timeFlag) String() string { return when.Text(f.time()) }

const timeFlagHelp = `A time is like 2026-12-24, "2026-12-24 12:00", 2026-12-24T12:00:00Z, "yesterday 12:00", or 36h for that long ago. Without a zone it is in this machine's.`
