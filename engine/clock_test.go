package engine

import (
	"testing"
	"time"
)

func TestSuspensionIsDowntime(t *testing.T) {
	var elapsed time.Duration
	c := &systemClock{elapsed: func() time.Duration { return elapsed }}
	for _, step := range []struct{ passes, counted time.Duration }{
		{time.Second, time.Second}, {maxPause, 3 * time.Second}, {40 * day, 3 * time.Second}, {time.Second, 4 * time.Second},
	} {
		elapsed += step.passes
		equal(t, "the running time", c.Monotonic(), step.counted)
	}
}

func TestIdleEngineIsNotTakenForSuspended(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{ManualUpkeep: true})
		time.Sleep(time.Minute)
		equal(t, "the running time", b.Stats().RunningTime, time.Minute)
	})
}
