// Package when reads a time as people type it, and writes it back with its zone.
package when

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Text shows a time in its own zone, in a form that Parse reads.
func Text(t time.Time) string {
	const clock = "2006-01-02 15:04:05.999 "
	name, _ := t.Zone()
	switch {
	case name == "UTC":
		return t.Format(clock + "MST")
	case name == "" || name[0] == '+' || name[0] == '-':
		return t.Format(clock + "-0700")
	}
	return t.Format(clock + "-0700 MST")
}

const dayLayout = "2006-1-2"

// layouts are the forms of a time without its zone. Seconds may have a fraction.
var layouts = []string{dayLayout, "2006-1-2 15:04", "2006-1-2 15:04:05", "2006-1-2T15:04", "2006-1-2T15:04:05"}

var errForm = errors.New(`write it like 2026-12-24, "2026-12-24 12:00", 2026-12-24T12:00:00Z, "yesterday 12:00", or 36h for that long ago`)

// Parse reads "now", or a day with or without a time and a zone. The day is a date, "today" or
// "yesterday". Without a zone the time is in now's. It guesses nothing: not the order of day and
// month, not what a zone's initials mean elsewhere or in another season, not which of two times is
// meant when the clocks go back, and not the machine's zone if TZ is not understood.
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
	text, name := cutZoneName(text)
	text, offset := cutOffset(strings.ToUpper(text))
	zone, err := parseZone(offset, name, now.Location())
	if err != nil {
		return time.Time{}, err
	}
	t, err := zone.parse(spellOutDay(text, now.In(zone.Location)))
	if err != nil {
		return time.Time{}, err
	}
	if offset != "" {
		return t, checkAgrees(t, name)
	}
	return t, nil
}

// lastWordAsZone has no digits, which keeps out names like Etc/GMT+1 whose sign is the reverse of
// an offset's.
var lastWordAsZone = regexp.MustCompile(`^(.+) ([A-Za-z][A-Za-z_/-]*)$`)

// cutZoneName cuts off a last word like UTC, CET or Europe/Berlin.
func cutZoneName(text string) (rest, name string) {
	parts := lastWordAsZone.FindStringSubmatch(text)
	if parts == nil || strings.EqualFold(parts[2], "AM") || strings.EqualFold(parts[2], "PM") {
		return text, ""
	}
	return parts[1], parts[2]
}

// cutOffset cuts off an offset from UTC that is the last word, or is joined to the clock.
func cutOffset(text string) (rest, offset string) {
	i := strings.LastIndexAny(text, "+-Z")
	followsSpace := i > 0 && text[i-1] == ' '
	followsClock := i > 0 && strings.Contains(text[:i], ":")
	if !followsSpace && !followsClock {
		return text, ""
	}
	return strings.TrimSpace(text[:i]), text[i:]
}

func spellOutDay(text string, now time.Time) string {
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC)
	yesterday := today.AddDate(0, 0, -1)
	return strings.NewReplacer("TODAY", today.Format(time.DateOnly), "YESTERDAY", yesterday.Format(time.DateOnly)).Replace(text)
}

// parse reads the text as if it were in UTC, and then finds that reading on the zone's clocks. In
// the zone itself, package time would pick a moment in silence where the clocks skip or repeat.
func (z zone) parse(text string) (time.Time, error) {
	refusal := errForm
	for _, layout := range layouts {
		wall, err := time.ParseInLocation(layout, text, time.UTC)
		switch {
		case err == nil && layout == dayLayout:
			return z.startOfDay(wall)
		case err == nil:
			return z.moment(wall)
		case strings.HasSuffix(err.Error(), " out of range"):
			refusal = fmt.Errorf("there is no such day or hour; the order is year, month, day, so %w", errForm)
		}
	}
	return time.Time{}, refusal
}
