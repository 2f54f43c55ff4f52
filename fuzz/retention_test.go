package fuzz

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
)

func withRetention(d time.Duration) func(*engine.Options) {
	return func(o *engine.Options) { o.Retention = d }
}

func (r *rig) restartWith(retention time.Duration) {
	r.opts.Retention = retention
	r.restart()
}

func (r *rig) wantRetention(want time.Duration) {
	r.t.Helper()
	if got := r.Retention(); got != want {
		r.t.Fatalf("the retention is %s, want %s", got, want)
	}
}

func TestStoreRemembersItsRetention(t *testing.T) {
	for _, given := range []time.Duration{9 * day, 90 * day} {
		r := newRig(t, withRetention(given))
		r.publish(threeFiles)
		r.age(given * 6 / 9)
		r.publish(1)
		for range 2 { // The second time, the segment with the event has been trimmed.
			r.restartWith(0)
			r.age(given * 2 / 9)
			r.wantRetention(given)
		}
		r.restart()
		r.wantRetention(given)
		r.wantLost(upTo(threeFiles)...)
	}
}

func TestOptionShortensOnlyAnEmptyStoreThatWasNeverGivenARetention(t *testing.T) {
	for name, c := range map[string]struct {
		before, option, want time.Duration
		tells                int
	}{
		"new":                  {0, time.Minute, time.Minute, 0},
		"with a Tell":          {0, time.Minute, engine.DefaultRetention, 1},
		"given one":            {7 * day, time.Minute, 7 * day, 0},
		"given the default":    {engine.DefaultRetention, time.Minute, engine.DefaultRetention, 0},
		"lengthened":           {7 * day, 14 * day, 14 * day, 1},
		"lengthened the first": {0, year, year, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, withRetention(c.before))
			r.publish(c.tells)
			r.age(time.Hour)
			r.restartWith(c.option)
			r.age(time.Hour)
			r.wantLost()
			r.wantRetention(c.want)
			if c.want != c.option {
				r.wantLogged("level=WARN", "beacon retention set")
			}
			r.restartWith(0)
			r.wantRetention(c.want)
		})
	}
}

func TestOptionDoesNotUndoALaterChange(t *testing.T) {
	r := newRig(t, withRetention(year))
	r.publish(1)
	must(t, r.SetRetention(time.Hour))
	r.age(2 * time.Hour)
	r.wantRetention(time.Hour)
	r.wantLost(0)
}

func TestRetentionThatTheStartCouldNotLogHoldsAndIsLoggedLater(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	r.stop()
	r.opts.Retention = year
	r.fail(disk.Rename, "log")
	r.start()
	r.wantRetention(year)
	r.disk.Inject(nil)
	r.age(2 * retention)
	r.opts.Retention = 0
	r.crash(disk.PowerLoss)
	r.start()
	r.wantRetention(year)
	r.wantLost()
}

func TestShorterRetentionFreesAFullDisk(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		r := newRig(t, withRetention(year))
		r.publish(threeFiles)
		r.age(day)
		r.disk.SetFree(0)
		r.restartWith(0)
		must(t, r.SetRetention(time.Hour))
		if stopped {
			r.restart()
		}
		r.age(0)
		r.wantLost(upTo(threeFiles)...)
		if left := r.files("log"); len(left) != 1 {
			t.Fatalf("the log still has %v", left)
		}
	}
}
