package commit

import (
	"testing"
	"time"
)

func TestSuspensionIsDowntime(t *testing.T) {
	var elapsed time.Duration
	c := &SystemClock{elapsed: func() time.Duration { return elapsed }}
	for _, step := range []struct{ passes, counted time.Duration }{
		{time.Second, time.Second}, {maxPause, 3 * time.Second}, {1000 * time.Hour, 3 * time.Second}, {time.Second, 4 * time.Second},
	} {
		elapsed += step.passes
		if got := c.Monotonic(); got != step.counted {
			t.Fatalf("after another %v the running time is %v, want %v", step.passes, got, step.counted)
		}
	}
}
