//go:build linux

package server

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// stillClock moves only when a test moves it.
type stillClock struct{ elapsed atomic.Int64 }

func (c *stillClock) Wall() time.Time          { return time.Now() }
func (c *stillClock) Monotonic() time.Duration { return time.Duration(c.elapsed.Load()) }

// smallDisk is as full as the log makes it.
type smallDisk struct {
	vfs.FS
	size     int64
	logBytes atomic.Int64
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: uint64(d.size), AvailBytes: uint64(max(d.size-d.logBytes.Load(), 0))}, nil
}

// steadyBeacon gets the same number of Tells in each minute of its own clock.
type steadyBeacon struct {
	*beacon
	disk    *smallDisk
	clock   *stillClock
	options Options
}

func runSteady(t *testing.T, retention time.Duration, room int64) *steadyBeacon {
	const minFree = 20 << 20
	b := &steadyBeacon{disk: &smallDisk{FS: vfs.NewMem(), size: minFree + room}, clock: new(stillClock)}
	b.options = withOptions(t, Options{Engine: EngineOptions{Retention: retention, MinFreeDisk: minFree}})
	b.options.OpenEngine = func(ctx context.Context, dir string, opts engine.Options) (*engine.Engine, error) {
		opts.FS, opts.Clock, opts.ManualUpkeep = b.disk, b.clock, true
		return engine.Open(ctx, dir, opts)
	}
	b.beacon = run(t, b.options)
	return b
}

// serve returns early once Tells are refused.
func (b *steadyBeacon) serve(atMost time.Duration) (served time.Duration) {
	for ; served < atMost && b.engine.Stats().Refusal == nil; served += time.Minute {
		for _, m := range boxes(1, 5) {
			must(b.t, b.commitAndWait(&engine.Write{Publication: engine.Publication{Record: largestRecord(alice), To: []qmail.Mailbox{m}}}))
		}
		b.clock.elapsed.Add(int64(time.Minute))
		b.disk.logBytes.Store(b.engine.Stats().LogBytes)
		must(b.t, b.engine.Upkeep())
	}
	return served
}

func wantWithinATenth(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= want/10) {
		t.Errorf("%s is %.0f, want about %.0f", what, got, want)
	}
}

func TestTellsAreRefusedWhenTheForecastAfterARestartSaid(t *testing.T) {
	b := runSteady(t, 100*time.Hour, 4<<20)
	equal(t, "whether a new store has a forecast", b.Forecast().Known, false)
	b.serve(2 * time.Hour)
	must(t, b.Close())
	b.beacon = run(t, b.options)
	must(t, b.engine.Upkeep())

	forecast := b.Forecast()
	left := time.Until(forecast.Full)
	wantWithinATenth(t, "the gauge", b.metric("beacon_disk_full_seconds"), left.Seconds())
	equal(t, "the text", forecast.Text, "At the present rate and retention the disk will be full in about "+inWords(left)+".")
	wantWithinATenth(t, "the forecast in minutes", left.Minutes(), b.serve(100*time.Hour).Minutes())
	equal(t, "the text then", b.Forecast().Text, "The disk has no room for more Tells.")
	equal(t, "the gauge then", b.metric("beacon_disk_full_seconds"), 0)
}

func TestStoreLevelsOffWhereTheForecastSaid(t *testing.T) {
	b := runSteady(t, 6*time.Hour, 100<<20)
	b.serve(2 * time.Hour)
	forecast := b.Forecast()
	if !forecast.Known || !forecast.Full.IsZero() || !strings.Contains(forecast.Text, "never fills") {
		t.Fatalf("the forecast is %+v", forecast)
	}
	equal(t, "the gauge", b.metric("beacon_disk_full_seconds"), math.Inf(1))
	var peak int64
	for range 12 * 60 {
		b.serve(time.Minute)
		stats := b.engine.Stats()
		peak = max(peak, stats.LogBytes+stats.IndexBytes)
	}
	wantWithinATenth(t, "the forecast's peak", float64(forecast.PeakBytes), float64(peak))
}

func TestForecastSaysWhyThereIsNone(t *testing.T) {
	wantJSON(t, listen(t, Options{}).Forecast(),
		`{"known":false,"growth_bytes_per_day":0,"peak_bytes":0,"text":"There is no forecast until the store is open."}`)
	sizeless := run(t, onDisk(&smallDisk{FS: vfs.NewMem()}))
	equal(t, "the text", sizeless.Forecast().Text, "There is no forecast, since the file system does not say how much space is free.")
}

func TestClusterIsFullWhenItsJournalOrItsDiskIs(t *testing.T) {
	const gb = 1 << 30
	now := time.Now()
	stats := &engine.Stats{RunningTime: time.Hour, Retention: 1000 * time.Hour, FreeDiskBytes: 10 * gb}
	footprint := engine.Footprint{Segments: []engine.SegmentFootprint{{Bytes: gb, RawBytes: gb}}, Room: 10 * gb, CompressAfter: -1}
	for limit, want := range map[int64]string{
		3 * gb:   "the cluster's journal will be full in about 5 hours.",
		100 * gb: "the disk will be full in about 10 hours.",
	} {
		stats.Cluster = &engine.ClusterStats{JournalBytes: gb / 2, JournalLimit: &limit}
		for _, rate := range []*float64{nil, new(gb / time.Hour.Seconds())} {
			equal(t, "the text", newForecast(now, stats, footprint, rate).Text, "At the present rate and retention "+want)
		}
	}
}

func TestRateIsMeasuredOnlyWhileTheStoreIsOpenAndForLongEnough(t *testing.T) {
	open := func(at time.Duration, end engine.Offset) *reading {
		return &reading{at: at, storeIsOpen: true, store: engine.Stats{End: end}}
	}
	readings := []*reading{{}, open(time.Hour, 1<<40), open(time.Hour+minTimeToMeasure-1, 1<<40+1)}
	equal(t, "the rate before the store is open", measureRate(readings[:1]), nil)
	equal(t, "the rate too early", measureRate(readings), nil)
	equal(t, "the rate", *measureRate(append(readings, open(time.Hour+1000*time.Second, 1<<40+5000))), 5)
}
