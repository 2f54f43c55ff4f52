package when

import (
	"strings"
	"testing"
	"time"
)

func berlinNow(t *testing.T) time.Time {
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(2026, 12, 25, 0, 30, 0, 0, zone)
}

func TestTimesAreReadAsPeopleTypeThemAndAsTheyAreEchoed(t *testing.T) {
	now := berlinNow(t)
	for want, forms := range map[string][]string{
		"2026-12-24T11:00:00Z": {
			"2026-12-24 12:00", " 2026-12-24\u00a0 12:00:00 ", "2026-12-24T12:00", "Yesterday 12:00", "2026-12-24t11:00:00z",
			"2026-12-24T12:00:00+01:00", "2026-12-24 06:00 -0500", "2026-12-24 13:00+02", "2026-12-24 11:00 utc", "today 11:00 UTC",
			"2026-12-24 12:00 CET", "2026-12-24 12:00 +0100 Europe/Berlin", "2026-12-24 20:00 +0900 JST", "2026-12-24 06:00 America/New_York", "2026-12-24T11:00:00+00:00",
		},
		"2026-12-24T11:00:00.25Z": {"2026-12-24T11:00:00.250Z", "2026-12-24 12:00:00,25"},
		"2026-12-24T23:00:00Z":    {"2026-12-25", "today", "today 0:00"},
		"2026-12-24T23:30:00Z":    {"now"},
		"2026-07-01T07:05:00Z":    {"2026-7-1 9:05", "2026-07-01 09:05 cest"},
		"2026-10-25T01:30:00Z":    {"2026-10-25 02:30 +01:00", "2026-10-25 02:30 CET"},
		"2026-10-25T00:30:00Z":    {"2026-10-25 02:30 CEST"},
		"2026-09-06T04:00:00Z":    {"2026-09-06 America/Santiago"},
	} {
		for _, text := range forms {
			got, err := Parse(text, now)
			if err != nil || got.UTC().Format(time.RFC3339Nano) != want {
				t.Errorf("%q is %v (%v), want %s", text, got.UTC(), err, want)
			}
			if again, err := Parse(Text(got), now); err != nil || !again.Equal(got) {
				t.Errorf("%q is echoed as %q, which is %v (%v)", text, Text(got), again, err)
			}
		}
	}
}

func TestUnclearTimeIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                              "write it like",
		"01/02/2026":                    "write it like",
		"1798110000":                    "write it like",
		"0001-01-01 UTC":                "before 1970",
		"noon":                          "write it like",
		"2026-24-12":                    "year, month, day",
		"2026-02-30 12:00":              "no such day",
		"2026-12-24-15:00":              "write it like",
		"2026-12-24-09":                 "write it like",
		"yesterday-0900":                "write it like",
		"2026-12-24 25:00":              "no such day or hour",
		"2026-12-24 12:00 IST":          "not this machine's zone",
		"2026-07-01 12:00 CET":          "at that time, which is CEST",
		"2026-12-24 CEST":               "at that time, which is CET",
		"2026-03-29 02:30 CET":          "skipped",
		"2026-12-24 12:00 +01:00 UTC":   "only one of them",
		"today 12:00 +01:00 Asia/Tokyo": "only one of them",
		"2026-12-24 12:00 Europe/Urk":   "unknown time zone",
		"2026-12-24 12:00 +99":          "no zone",
		"2026-10-25 02:30":              "add +02:00 or +01:00",
		"2026-03-29 02:30":              "skipped",
		"@1798110000":                   "write it like",
		"2026-12-24 1:00 PM":            "write it like",
		"2026-12-24 1:00 PM UTC":        "write it like",
		"2026-12-24 12:00 Etc/GMT+1":    "an offset like +01:00",
		"2026/12/24":                    "write it like",
		"12:00":                         "write it like",
	} {
		if got, err := Parse(text, berlinNow(t)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v, %v; want %q", text, got, err, cause)
		}
	}
}
