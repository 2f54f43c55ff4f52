// Package when reads a time as people type it, and writes it back with its zone.
package when

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Text shows a time in its own zone, in a form that Parse reads.
func Text(t time.Time) string {
	const clock = "2006-01-02 15:04:05.999 "
	switch name, _ := t.Zone(); {
	case name == "UTC":
		return t.Format(clock + "MST")
	case name == "" || name[0] == '+' || name[0] == '-':
		return t.Format(clock + "-0700")
	}
	return t.Format(clock + "-0700 MST")
}

var (
	errForm = errors.New("write it like 2026-12-24, \"2026-12-24 12:00\", 2026-12-24T12:00:00Z, \"yesterday 12:00\", or 36h for that long ago")

	// The parts are the day, the clock, the offset and the zone's name.
	form = regexp.MustCompile(`^(?i)(\d{4}[-/]\d\d?[-/]\d\d?|today|yesterday)?[t_ ]?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m\b)?)? ?([-+]\d\d(?::?\d\d)?)? ?([a-z][a-z_/-]*)?$`)
)

// Parse reads a date with or without a time and a zone, a time of today or yesterday, "now", or
// Unix seconds after an @. Without a zone the time is in now's. It guesses nothing: not the order
// of day and month, not what a zone's initials mean elsewhere or in another season, not which of two
// times is meant when the clocks go back, and not the machine's zone if TZ is not understood.
func Parse(text string, now time.Time) (time.Time, error) {
	t, err := parse(strings.Join(strings.Fields(text), " "), now)
	if err == nil && t.Year() < 1970 { // Above all the zero Time, which stands for no limit.
		err = errors.New("it is before 1970")
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is not a time: %w", text, err)
	}
	return t, nil
}

func parse(text string, now time.Time) (time.Time, error) {
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	if digits, unix := strings.CutPrefix(text, "@"); unix {
		seconds, err := strconv.ParseUint(digits, 10, 33)
		if err != nil {
			return time.Time{}, errors.New("after @ come whole seconds since 1970")
		}
		return time.Unix(int64(seconds), 0).In(now.Location()), nil
	}
	parts := form.FindStringSubmatch(text)
	if parts == nil || parts[1] == "" && parts[2] == "" {
		return time.Time{}, errForm
	}
	dayText, clockText, offset, name := parts[1], parts[2], parts[3], parts[4]
	if clockText == "" && strings.HasPrefix(text, dayText+"-") {
		return time.Time{}, errors.New("what follows the day could be a time or a zone's offset; write a time like \"2026-12-24 15:00\", or an offset like \"2026-12-24 -05:00\"")
	}
	zone, err := parseZone(offset, name, now.Location())
	if err != nil {
		return time.Time{}, err
	}
	t, err := parseInZone(dayText, clockText, zone, now)
	if err == nil && offset != "" {
		err = checkAgrees(t, name)
	}
	return t, err
}

func parseInZone(dayText, clockText string, zone zone, now time.Time) (time.Time, error) {
	day, err := parseDay(strings.ToLower(dayText), now.In(zone.Location))
	if err != nil {
		return time.Time{}, err
	}
	if clockText == "" {
		return zone.startOfDay(day)
	}
	clock, err := parseClock(clockText)
	if err != nil {
		return time.Time{}, err
	}
	return zone.moment(day.Add(clock))
}

// parseDay returns the day's midnight as if it were in UTC.
func parseDay(text string, now time.Time) (time.Time, error) {
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC)
	switch text {
	case "", "today":
		return today, nil
	case "yesterday":
		return today.AddDate(0, 0, -1), nil
	}
	day, err := time.Parse("2006-1-2", strings.ReplaceAll(text, "/", "-"))
	if err != nil {
		return day, fmt.Errorf("there is no day %s; the order is year, month, day", text)
	}
	return day, nil
}

func parseClock(text string) (time.Duration, error) {
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3:04:05pm"} {
		if t, err := time.Parse(layout, strings.ToLower(strings.ReplaceAll(text, " ", ""))); err == nil {
			return t.Sub(t.Truncate(24 * time.Hour)), nil
		}
	}
	return 0, fmt.Errorf("no clock shows %s", text)
}
