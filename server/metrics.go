package server

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/wire"
)

type dropReason uint8

const (
	droppedIdle dropReason = iota
	droppedSlowRequest
	droppedSlowReader
	droppedBuffersFull
	droppedAddressCap
	droppedBadProxyHeader
)

var dropReasonNames = [...]string{
	droppedIdle:           "idle",
	droppedSlowRequest:    "slow_request",
	droppedSlowReader:     "slow_reader",
	droppedBuffersFull:    "buffers_full",
	droppedAddressCap:     "address_cap",
	droppedBadProxyHeader: "bad_proxy_header",
}

// countedCommands have labels of their own, the busiest first. All others share one, so that no
// client can make up series.
var countedCommands = [...]wire.Command{
	wire.CommandTell, wire.CommandWait, wire.CommandAck, wire.CommandPing, wire.CommandPeek, wire.CommandBeaconStatus, wire.CommandEcho,
}

var secondsBuckets = []float64{.00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}

// metricSet holds what the server counts itself. The engine's figures are read at each scrape.
type metricSet struct {
	set *metrics.Set

	commands      [len(countedCommands) + 1]commandMetrics
	nonDeliveries [len(reasonNames)]*metrics.Counter
	dropped       [len(dropReasonNames)]*metrics.Counter

	acceptPauses, coinErrors, relays, relayFailures    *metrics.Counter
	syncSeconds, batchWrites, wakeSeconds, gateSeconds *metrics.PrometheusHistogram

	legacyRefused *metrics.Counter

	openRelays atomic.Int64
	lastCommit atomic.Int64 // By Server.now.
}

type commandMetrics struct {
	label    string
	seconds  *metrics.PrometheusHistogram
	statuses [256]atomic.Pointer[metrics.Counter]
}

func newMetricSet() *metricSet {
	set := metrics.NewSet()
	m := &metricSet{
		set:           set,
		acceptPauses:  set.NewCounter("beacon_accept_pauses_total"),
		coinErrors:    set.NewCounter("beacon_coin_page_errors_total"),
		legacyRefused: set.NewCounter("beacon_legacy_refused_total"),
		relays:        set.NewCounter("beacon_relays_total"),
		relayFailures: set.NewCounter("beacon_relay_failures_total"),
		syncSeconds:   set.NewPrometheusHistogramExt("beacon_sync_duration_seconds", secondsBuckets),
		batchWrites:   set.NewPrometheusHistogramExt("beacon_commit_batch_writes", metrics.ExponentialBuckets(1, 2, 12)),
		wakeSeconds:   set.NewPrometheusHistogramExt("beacon_wake_duration_seconds", secondsBuckets),
		gateSeconds:   set.NewPrometheusHistogramExt("beacon_gate_duration_seconds", secondsBuckets),
	}
	for i := range m.commands {
		c := &m.commands[i]
		if c.label = "other"; i < len(countedCommands) {
			c.label = countedCommands[i].String()
		}
		c.seconds = set.NewPrometheusHistogramExt(fmt.Sprintf("beacon_request_duration_seconds{command=%q}", c.label), secondsBuckets)
		// Prometheus sees no increase in a series that is born with its first burst.
		for status := range len(c.statuses) {
			if isKnown(wire.Status(status)) {
				m.requests(c, wire.Status(status))
			}
		}
	}
	for r, name := range reasonNames {
		m.nonDeliveries[r] = set.NewCounter(fmt.Sprintf("beacon_non_deliveries_total{reason=%q}", name))
	}
	for r, name := range dropReasonNames {
		m.dropped[r] = set.NewCounter(fmt.Sprintf("beacon_connections_dropped_total{reason=%q}", name))
	}
	return m
}

// isKnown holds for the statuses of a beacon and of raidax's gate. Status 0 is none of them.
func isKnown(status wire.Status) bool { return status.Meaning() != wire.Status(0).Meaning() }

func (m *metricSet) requests(c *commandMetrics, status wire.Status) *metrics.Counter {
	counter := c.statuses[status].Load()
	if counter == nil {
		counter = m.set.GetOrCreateCounter(fmt.Sprintf(`beacon_requests_total{command=%q,status="%d"}`, c.label, uint8(status)))
		c.statuses[status].Store(counter)
	}
	return counter
}

// observeRequest leaves the time of a parked poll out, since that is the senders' doing.
func (m *metricSet) observeRequest(command wire.Command, status wire.Status, spent time.Duration, wasParked bool) {
	i := slices.Index(countedCommands[:], command)
	if i < 0 {
		i = len(countedCommands)
	}
	m.requests(&m.commands[i], status).Inc()
	if !wasParked {
		m.commands[i].seconds.Update(spent.Seconds())
	}
}

func (m *metricSet) observeWake(now time.Duration) {
	m.wakeSeconds.Update((now - time.Duration(m.lastCommit.Load())).Seconds())
}

func (s *Server) observeCommit(commit engine.Commit) {
	s.metrics.lastCommit.Store(int64(s.now()))
	if commit.Writes > 0 {
		s.metrics.syncSeconds.Update(commit.Sync.Seconds())
		s.metrics.batchWrites.Update(float64(commit.Writes))
	}
}

func (s *Server) writeMetrics(w io.Writer) {
	var samples strings.Builder
	s.writeSamples(&samples, s.stats())
	writeDescribed(w, samples.String())
}

// writeSamples writes the values alone. Each metric also needs its line in described.
func (s *Server) writeSamples(w io.Writer, stats *engine.Stats) {
	s.metrics.set.WritePrometheus(w)
	openRelays := int(s.metrics.openRelays.Load())
	var droppedLogLines uint64
	if s.options.DroppedLogLines != nil {
		droppedLogLines = s.options.DroppedLogLines()
	}
	writeGauge(w, fmt.Sprintf("beacon_build_info{version=%q}", s.options.Version), 1)
	metrics.WriteGaugeUint64(w, "beacon_ready", oneIf(s.readinessGiven(stats) == nil))
	metrics.WriteCounterUint64(w, "beacon_log_lines_dropped_total", droppedLogLines)
	metrics.WriteCounterUint64(w, "beacon_connections_accepted_total", s.listener.accepted.Load())
	writeGauge(w, "beacon_sockets_open", s.sockets.Used())
	writeGauge(w, "beacon_sockets_max", s.sockets.Max-s.descriptors.relays)
	writeGauge(w, "beacon_relays_open", openRelays)
	writeGauge(w, "beacon_buffered_reply_bytes", s.replyBytes.Used())
	writeGauge(w, "beacon_buffered_request_bytes", s.requestBytes.Used())
	writeGauge(w, "beacon_buffer_max_bytes", s.replyBytes.Max)
	writeGauge(w, "beacon_reap_interval_seconds", s.options.Engine.ReapInterval.Seconds())
	writeGauge(w, "beacon_min_free_disk_bytes", s.options.Engine.MinFreeDisk)
	if stats == nil {
		writeEngineCounters(w, new(engine.Stats)) // So that what the replay finds is an increase.
	} else {
		writeEngineCounters(w, stats)
		writeEngineGauges(w, stats)
		writeCluster(w, stats.Cluster)
	}
	metrics.WriteProcessMetrics(w)
}

func writeEngineCounters(w io.Writer, stats *engine.Stats) {
	metrics.WriteCounterUint64(w, "beacon_tells_published_total", stats.Delivered)
	metrics.WriteCounterUint64(w, "beacon_commits_total", stats.Commits)
	metrics.WriteCounterUint64(w, "beacon_damaged_records_total", stats.DamagedRecords)
	metrics.WriteCounterUint64(w, "beacon_reaper_runs_total", stats.ReaperRuns)
	metrics.WriteCounterUint64(w, "beacon_reaper_errors_total", stats.ReaperErrors)
	metrics.WriteCounterUint64(w, "beacon_segments_removed_total", stats.SegmentsRemoved)
	metrics.WriteCounterUint64(w, "beacon_segments_compressed_total", stats.SegmentsCompressed)
	metrics.WriteCounterUint64(w, "beacon_index_rebuilds_total", stats.IndexRebuilds)
}

func writeEngineGauges(w io.Writer, stats *engine.Stats) {
	writeGauge(w, "beacon_retention_seconds", stats.Retention.Seconds())
	writeGauge(w, "beacon_parked_polls", stats.Parked)
	writeGauge(w, "beacon_log_segments", stats.Segments)
	writeGauge(w, "beacon_pending_unlinks", stats.PendingUnlinks)
	writeGauge(w, "beacon_log_bytes", stats.LogBytes)
	writeGauge(w, "beacon_tells_held", stats.Tells)
	writeGauge(w, "beacon_index_bytes", stats.IndexBytes)
	writeGauge(w, "beacon_free_disk_bytes", stats.FreeDiskBytes)
	writeGauge(w, "beacon_oldest_tell_age_seconds", stats.OldestTellAge.Seconds())
	metrics.WriteGaugeUint64(w, "beacon_refusing_tells", oneIf(stats.Refusal != nil))
	if !stats.LastBackup.IsZero() {
		writeGauge(w, "beacon_last_backup_age_seconds", max(time.Since(stats.LastBackup), 0).Seconds())
	}
}

func writeGauge[N int | int64 | float64](w io.Writer, name string, value N) {
	metrics.WriteGaugeFloat64(w, name, float64(value))
}

func oneIf(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
