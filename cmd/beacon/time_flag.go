package main

import (
	"strings"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/when"
	"github.com/beacon/beacon/internal/duration"
)

// timeFlag is a moment as people type it: what when.Parse reads, or a duration that long ago. It
// is zero if the flag was not given, and prints with its zone.
type timeFlag time.Time

func (f *timeFlag) UnmarshalText(text []byte) error {
	t, err := parseTime(string(text), duration.Parse)
	*f = timeFlag(t)
	return err
}

func (f timeFlag) time() time.Time { return time.Time(f) }

func (f timeFlag) String() string { return when.Text(f.time()) }

// cutoffFlag is a timeFlag that decides what is destroyed or undone. It refuses 3m, which may be
// meant as months.
type cutoffFlag time.Time

func (f *cutoffFlag) UnmarshalText(text []byte) error {
	t, err := parseTime(string(text), duration.ParseUnambiguous)
	*f = cutoffFlag(t)
	return err
}

func (f cutoffFlag) time() time.Time { return time.Time(f) }

// ageFlag is a duration that decides which mail is kept. It too refuses 3m.
type ageFlag time.Duration

func (f *ageFlag) UnmarshalText(text []byte) error {
	age, err := duration.ParseUnambiguous(string(text))
	*f = ageFlag(age)
	return err
}

func parseTime(text string, parseAge func(string) (time.Duration, error)) (time.Time, error) {
	now := time.Now().Truncate(time.Millisecond) // As the log keeps it.
	span := strings.ToLower(strings.Join(strings.Fields(text), ""))
	span = strings.TrimSuffix(strings.TrimPrefix(span, "-"), "ago")
	_, err := duration.Parse(span)
	if err != nil || span == "0" { // A bare number is never a time.
		return when.Parse(text, now)
	}
	age, err := parseAge(span)
	if err != nil {
		return time.Time{}, err
	}
	return now.Add(-age), nil
}

const timeFlagHelp = `A time is like 2026-12-24, "2026-12-24 12:00", 2026-12-24T12:00:00Z, "yesterday 12:00", or 15min, 36h, 7d, 2w or 1y for that long ago. Without a zone it is in this machine's.`
