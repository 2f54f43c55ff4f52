package limit

import (
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

func TestDevicesThatWereRefusedMayAckOnTheNextDay(t *testing.T) {
	const daily = 10
	a := NewAcks(daily)
	for _, step := range []struct {
		now  time.Duration
		want int
	}{{0, daily + MaxBusyDevices}, {day - 1, MaxBusyDevices}, {day, daily + MaxBusyDevices}} {
		a.Sweep(step.now)
		allowed := 0
		for device := range 256 {
			if a.Allow(flooder, qmail.Device(device), 1) {
				allowed++
			}
		}
		if allowed != step.want {
			t.Errorf("at %v, %d devices could ack, want %d", step.now, allowed, step.want)
		}
	}
}
