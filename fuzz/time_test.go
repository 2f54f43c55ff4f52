package fuzz

import (
	"fmt"
	"testing"
	"time"

	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/qmail"
)

func TestWallClockJumpNeitherHastensNorStallsExpiry(t *testing.T) {
	for name, jump := range map[string]func(*rig, time.Duration){
		"running": func(r *rig, by time.Duration) { r.clock.jump(by) },
		"stopped": func(r *rig, by time.Duration) { r.stop(); r.clock.jump(by); r.start() },
		"crashed": func(r *rig, by time.Duration) { r.crash(disk.PowerLoss); r.clock.jump(by); r.start() },
	} {
		for _, years := range []time.Duration{1, -1} {
			t.Run(fmt.Sprintf("%s %+d", name, years), func(t *testing.T) {
				r := newRig(t)
				r.publish(1)
				r.age(retention / 2)
				jump(r, years*year)
				r.publish(1)
				r.age(retention/2 - time.Second)
				r.wantLost()
				r.age(2 * time.Second)
				r.wantLost(0)
				r.age(retention/2 - 2*time.Second)
				r.wantLost(0)
				r.age(2 * time.Second)
				r.wantLost(0, 1)
			})
		}
	}
}

func TestDowntimeDoesNotAgeATell(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	r.stop()
	r.clock.pass(year)
	r.start()
	r.age(retention - time.Second)
	r.wantLost()
}

func TestOldCursorsFindNewTellsAfterEverythingExpired(t *testing.T) {
	withAndWithoutIndex(t, func(t *testing.T, start func(*rig)) {
		r := newRig(t)
		r.publish(threeFiles)
		old := r.read(qmail.Cursor{}).Tells
		r.age(retention + time.Second)
		for range 2 {
			r.stop()
			start(r)
			r.age(time.Minute)
		}
		r.publish(threeFiles + 1) // Offsets that were used again would reach past every old cursor.
		for _, tell := range []int{0, threeFiles / 2, threeFiles - 1} {
			if p := r.read(old[tell].Cursor); !p.CursorExpired || len(p.Tells) != threeFiles+1 {
				t.Fatalf("the cursor of Tell %d finds %d Tells, expired %t", tell, len(p.Tells), p.CursorExpired)
			}
		}
	})
}
