package server

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/latency"
)

// dropReason is why the server ended a connection.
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

// otherCommands is the index in metricSet.commands of all that are not among countedCommands.
const otherCommands = len(countedCommands)

// metricSet has what the server counts itself. The engine's figures are read at each scrape.
type metricSet struct {
	set *metrics.Set

	commands      [otherCommands + 1]commandMetrics
	nonDeliveries [len(reasonNames)]*metrics.Counter
	dropped       [len(dropReasonNames)]*metrics.Counter

	acceptPauses  *metrics.Counter
	coinErrors    *metrics.Counter
	legacyRefused *metrics.Counter
	relays        *metrics.Counter
	relayFailures *metrics.Counter

	syncTimes   latency.Histogram
	batchWrites *metrics.PrometheusHistogram
	wakeTimes   latency.Histogram
	gateTimes   latency.Histogram

	openRelays atomic.Int64
	lastCommit atomic.Int64 // By Server.now.
}

type commandMetrics struct {
	label    string
	times    latency.Histogram
	statuses [256]atomic.Pointer[metrics.Counter] // So that counting a reply formats no name and takes no lock.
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
		batchWrites:   set.NewPrometheusHistogramExt("beacon_commit_batch_writes", metrics.ExponentialBuckets(1, 2, 12)),
	}
	for i, command := range countedCommands {
		m.addCommand(&m.commands[i], command.String())
	}
	m.addCommand(&m.commands[otherCommands], "other")
	for r, name := range reasonNames {
		m.nonDeliveries[r] = set.NewCounter(fmt.Sprintf("beacon_non_deliveries_total{reason=%q}", name))
	}
	for r, name := range dropReasonNames {
		m.dropped[r] = set.NewCounter(fmt.Sprintf("beacon_connections_dropped_total{reason=%q}", name))
	}
	return m
}

func (m *metricSet) addCommand(c *commandMetrics, label string) {
	c.label = label
	// Each known status gets its series at once, since Prometheus sees no increase in a series that is
	// born with its first burst.
	for status := range len(c.statuses) {
		if isKnown(wire.Status(status)) {
			m.requests(c, wire.Status(status))
		}
	}
}

// isKnown reports whether a status is one of a beacon's or of raidax's gate. Status 0 is neither, so it
// has the meaning of an unknown one.
func isKnown(status wire.Status) bool { return status.Meaning() != wire.Status(0).Meaning() }

// requests returns the counter of a command's replies with one status, and creates it if need be.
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
	c := m.of(command)
	m.requests(c, status).Inc()
	if !wasParked {
		c.times.Add(spent)
	}
}

func (m *metricSet) of(command wire.Command) *commandMetrics {
	i := slices.Index(countedCommands[:], command)
	if i < 0 {
		i = otherCommands
	}
	return &m.commands[i]
}

// replies counts those with one status, and those with any other.
func (c *commandMetrics) replies(status wire.Status) (with, others uint64) {
	for i := range c.statuses {
		counter := c.statuses[i].Load()
		switch {
		case counter == nil:
		case wire.Status(i) == status:
			with = counter.Get()
		default:
			others += counter.Get()
		}
	}
	return with, others
}

func (m *metricSet) write(w io.Writer) {
	m.set.WritePrometheus(w)
	for i := range m.commands {
		c := &m.commands[i]
		c.times.Write(w, "beacon_request_duration_seconds", fmt.Sprintf("command=%q", c.label))
	}
	m.syncTimes.Write(w, "beacon_sync_duration_seconds", "")
	m.wakeTimes.Write(w, "beacon_wake_duration_seconds", "")
	m.gateTimes.Write(w, "beacon_gate_duration_seconds", "")
}

func (m *metricSet) latestCommit() time.Duration { return time.Duration(m.lastCommit.Load()) }

// observeWake times the answer to a woken poll from its commit.
func (m *metricSet) observeWake(committed, now time.Duration) {
	m.wakeTimes.Add(now - committed)
}

func (s *Server) observeCommit(commit engine.CommitStats) {
	s.metrics.lastCommit.Store(int64(s.now()))
	if commit.Writes > 0 { // Otherwise another node of the cluster decided the batch.
		s.metrics.syncTimes.Add(commit.Sync)
		s.metrics.batchWrites.Update(float64(commit.Writes))
	}
}
