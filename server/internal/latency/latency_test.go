package latency

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

func TestHistogramIsWrittenAsTheLibrarysWouldBe(t *testing.T) {
	for label, series := range map[string]string{"": "x_seconds", `command="tell"`: `x_seconds{command="tell"}`} {
		set := metrics.NewSet()
		theirs := set.NewPrometheusHistogramExt(series, bounds[:])
		var ours Histogram
		for _, d := range []time.Duration{-time.Second, 0, 250 * time.Millisecond, 375 * time.Millisecond, time.Minute} {
			theirs.Update(d.Seconds())
			ours.Add(d)
		}
		var got, want strings.Builder
		ours.Write(&got, "x_seconds", label)
		set.WritePrometheus(&want)
		if got.String() != want.String() {
			t.Errorf("got\n%s\nwant\n%s", &got, &want)
		}
	}
}

func wantQuantile(t *testing.T, c Counts, share, want float64) {
	t.Helper()
	if got := c.Quantile(share); !(math.Abs(got-want) < 1e-9) {
		t.Errorf("quantile %v of %v is %v, want %v", share, c, got, want)
	}
}

func TestQuantileIsInterpolatedAndAlwaysANumber(t *testing.T) {
	var h Histogram
	wantQuantile(t, h.Counts(), 0.5, 0)
	for range 80 {
		h.Add(700 * time.Microsecond)
	}
	fast := h.Counts()
	for range 20 {
		h.Add(time.Hour)
	}
	wantQuantile(t, h.Counts(), 0.4, 0.00075)
	wantQuantile(t, h.Counts(), 0.99, 10)
	wantQuantile(t, h.Counts().Since(fast), 0.01, 10)
	wantQuantile(t, h.Counts().Plus(fast), 0.8, 0.00095)
}
