package duration

import (
	"strings"
	"testing"
	"time"
)

func TestDurationsTakeDaysWeeksAndYears(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30d": 720 * time.Hour, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "100ms": 100 * time.Millisecond, "0": 0,
		"2w": 336 * time.Hour, "1y": 8760 * time.Hour, "3min": 3 * time.Minute, "1h30m": 90 * time.Minute,
		"3m0s": 3 * time.Minute, " 010d\r\n": 240 * time.Hour,
	} {
		got, err := ParseUnambiguous(text)
		if err != nil || got != want {
			t.Errorf("%q is %v (%v), want %v", text, got, err, want)
		}
		again, err := ParseUnambiguous(Text(want))
		if err != nil || again != want {
			t.Errorf("%v is written as %q, which is %v (%v)", want, Text(want), again, err)
		}
	}
}

func TestAnythingElseIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "30", "d", "-1d", "-1s", "1d-1h", "NaNd", "999999d", "106750d9999h", "30days", "soon", "3M", "3mo", "1,5d", "1.2.3d ",
		strings.Repeat("9", 400) + "s",
	} {
		if d, err := Parse(text); err == nil {
			t.Errorf("%q passed for %v", text, d)
		}
	}
}

func TestBareMIsAmbiguous(t *testing.T) {
	for _, text := range []string{"3m", "1y3m", "3m2w", "3m1d"} {
		_, err := ParseUnambiguous(text)
		if err == nil || !strings.Contains(err.Error(), "write 3min for minutes, or 90d for months") {
			t.Errorf("%q: got %v, want both readings", text, err)
		}
	}
	if d, err := Parse("3m"); d != 3*time.Minute {
		t.Errorf("where nothing is erased, 3m is %v (%v), want three minutes", d, err)
	}
}
