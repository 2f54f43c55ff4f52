package server

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/server/internal/forecast"
)

// Forecast says when the disk will be full, at the rate of the last hour and the present retention. Full means
// that Tells are refused, which begins at the minimum of free space, or at a cluster's reserve or limit.
type Forecast struct {
	// Known is false if there is no forecast. Text then says why.
	Known bool `json:"known"`
	// Full is zero if the disk never fills.
	Full time.Time `json:"full,omitzero"`
	// GrowthBytesPerDay is what the log and the index will grow by in the next day, after what expiry and
	// compression free. It is zero for a store that will shrink.
	GrowthBytesPerDay int64 `json:"growth_bytes_per_day"`
	// PeakBytes is the largest that they will be, given room enough.
	PeakBytes int64 `json:"peak_bytes"`
	// Text is one sentence.
	Text string `json:"text"`
}

// Forecast reads no file. Until the server has measured the rate itself, it goes by the dates of the log's segments.
func (s *Server) Forecast() Forecast { return s.forecastGiven(s.stats()) }

func (s *Server) forecastGiven(stats *engine.Stats) Forecast {
	if stats == nil {
		return Forecast{Text: "There is no forecast until the store is open."}
	}
	return newForecast(time.Now(), stats, s.engine.Footprint(), measureRate(s.history.all()))
}

// minTimeToMeasure keeps one burst from being taken for the rate.
const minTimeToMeasure = 10 * time.Minute

// measureRate returns the bytes a second by which the log has grown, or nil if the readings cover too little. The
// segments' dates are coarser, and cannot tell an import from clients' Tells.
func measureRate(readings []*reading) *float64 {
	firstOpen := slices.IndexFunc(readings, func(r *reading) bool { return r.storeIsOpen })
	if firstOpen < 0 {
		return nil
	}
	first, last := readings[firstOpen], readings[len(readings)-1]
	if last.at-first.at < minTimeToMeasure || last.store.End < first.store.End {
		return nil
	}
	return new(float64(last.store.End-first.store.End) / (last.at - first.at).Seconds())
}

func newForecast(now time.Time, stats *engine.Stats, footprint engine.Footprint, measuredRate *float64) Forecast {
	if stats.FreeDiskBytes == 0 && footprint.Room > 0 {
		return Forecast{Text: "There is no forecast, since the file system does not say how much space is free."}
	}
	store := storeToForecast(stats, footprint)
	store.Rate = measuredRate
	result, known := forecast.Of(store)
	if !known {
		return Forecast{Text: "There is no forecast until the store has been served for a minute."}
	}
	first, what := result, "disk"
	if stats.Cluster != nil && stats.Cluster.JournalLimit != nil {
		journal, _ := forecast.Of(journalToForecast(store, stats.Cluster))
		if journal.Fills && (!first.Fills || journal.FullIn < first.FullIn) {
			first, what = journal, "cluster's journal"
		}
	}

	f := Forecast{Known: true, GrowthBytesPerDay: result.GrowthPerDay, PeakBytes: result.PeakBytes}
	switch {
	case !first.Fills:
		f.Text = fmt.Sprintf("At the present rate and retention the disk never fills: the store stays within %s.", inBytes(f.PeakBytes))
	case first.FullIn == 0:
		f.Full = now
		f.Text = fmt.Sprintf("The %s has no room for more Tells.", what)
	default:
		f.Full = now.Add(first.FullIn)
		f.Text = fmt.Sprintf("At the present rate and retention the %s will be full in about %s.", what, inWords(first.FullIn))
	}
	return f
}

func storeToForecast(stats *engine.Stats, footprint engine.Footprint) forecast.Store {
	store := forecast.Store{
		Now:           stats.RunningTime,
		Room:          footprint.Room,
		IndexBytes:    stats.IndexBytes,
		IndexedBytes:  footprint.IndexedBytes,
		Retention:     stats.Retention,
		CompressAfter: footprint.CompressAfter,
		SegmentSize:   footprint.SegmentSize,
	}
	for _, segment := range footprint.Segments {
		store.Segments = append(store.Segments, forecast.Segment(segment))
	}
	return store
}

// journalToForecast describes a cluster's journal as a store. It has the log's events at another size, with no
// index and no later compression.
func journalToForecast(store forecast.Store, cluster *engine.ClusterStats) forecast.Store {
	var rawBytes int64
	for _, segment := range store.Segments {
		rawBytes += segment.RawBytes
	}
	scale := float64(cluster.JournalBytes) / float64(max(rawBytes, 1))
	journal := forecast.Store{Now: store.Now, Room: *cluster.JournalLimit - cluster.JournalBytes, Retention: store.Retention, CompressAfter: -1}
	if store.Rate != nil {
		journal.Rate = new(*store.Rate * scale)
	}
	for _, segment := range store.Segments {
		bytes := int64(float64(segment.RawBytes) * scale)
		journal.Segments = append(journal.Segments, forecast.Segment{Began: segment.Began, Bytes: bytes, RawBytes: bytes})
	}
	return journal
}

// secondsLeft is infinite unless the disk is known to fill.
func (f Forecast) secondsLeft(now time.Time) float64 {
	if f.Full.IsZero() {
		return math.Inf(1)
	}
	return max(f.Full.Sub(now), 0).Seconds()
}

func inBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// inWords rounds a duration to the largest unit of which it has at least two.
func inWords(d time.Duration) string {
	const day = 24 * time.Hour
	unit, name := time.Second, "second"
	switch {
	case d >= 2*day:
		unit, name = day, "day"
	case d >= 2*time.Hour:
		unit, name = time.Hour, "hour"
	case d >= 2*time.Minute:
		unit, name = time.Minute, "minute"
	}
	return counted(uint64(max(d.Round(unit)/unit, 1)), name)
}

// counted writes "1 Tell" or "1,901 Tells".
func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return humanize.Comma(int64(n)) + " " + noun + "s"
}
