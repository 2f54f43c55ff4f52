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
// of day and month, not what a zone's initials mean elsewhere, and not which of two times is meant
// when the clocks go back.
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
	zone, err := parseZone(parts[3], parts[4], now)
	if err != nil {
		return time.Time{}, err
	}
	day, err := parseDay(strings.ToLower(parts[1]), now.In(zone))
	if err != nil || parts[2] == "" {
		return startOfDay(day, zone), err
	}
	clock, err := parseClock(parts[2])
	if err != nil {
		return time.Time{}, err
	}
	return inZone(day.Add(clock), zone)
}

func parseZone(offset, name string, now time.Time) (*time.Location, error) {
	if offset != "" {
		t, err := time.Parse("-0700", (strings.ReplaceAll(offset, ":", "") + "00")[:len("-0700")])
		if err != nil {
			return nil, fmt.Errorf("no zone is %s from UTC", offset)
		}
		_, seconds := t.Zone()
		return time.FixedZone("", seconds), nil
	}
	switch upper := strings.ToUpper(name); {
	case name == "":
		return now.Location(), nil
	case upper == "Z" || upper == "UTC" || upper == "GMT":
		return time.UTC, nil
	case strings.Contains(name, "/"):
		return time.LoadLocation(name)
	default:
		for _, t := range []time.Time{now, now.AddDate(0, -4, 0), now.AddDate(0, -8, 0)} { // Summer and winter.
			if local, seconds := t.Zone(); local == upper {
				return time.FixedZone(local, seconds), nil
			}
		}
	}
	return nil, fmt.Errorf("%s is not this machine's zone: write UTC, an offset like +01:00, or a name like Europe/Berlin", name)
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

// readings are the moments, earliest first, at which the zone's clocks show what wall shows in UTC.
func readings(wall time.Time, zone *time.Location) (moments []time.Time) {
	for _, near := range []time.Time{wall.AddDate(0, 0, -1), wall.AddDate(0, 0, 1)} {
		_, offset := near.In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := t.Zone(); actual == offset && (moments == nil || !moments[0].Equal(t)) {
			moments = append(moments, t)
		}
	}
	return moments
}

func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	switch moments := readings(wall, zone); len(moments) {
	case 0:
		return time.Time{}, errors.New("the clocks skipped it that night")
	case 1:
		return moments[0], nil
	default:
		return time.Time{}, fmt.Errorf("the clocks showed it twice that night: add %s or %s", moments[0].Format("-07:00"), moments[1].Format("-07:00"))
	}
}

// startOfDay is midnight, or an hour later where the clocks skip that.
func startOfDay(day time.Time, zone *time.Location) time.Time {
	for ; ; day = day.Add(time.Hour) {
		if moments := readings(day, zone); moments != nil {
			return moments[0]
		}
	}
}
