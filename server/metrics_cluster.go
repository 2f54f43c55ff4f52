package server

import (
	"io"

	"github.com/VictoriaMetrics/metrics"

	"github.com/beacon/beacon/engine"
)

// writeCluster writes nothing for a single beacon.
func writeCluster(w io.Writer, c *engine.ClusterStats) {
	if c == nil {
		return
	}
	metrics.WriteGaugeUint64(w, "beacon_cluster_active", oneIf(c.Active))
	metrics.WriteGaugeUint64(w, "beacon_cluster_settings_differ", oneIf(c.SettingsDiffer))
	metrics.WriteGaugeUint64(w, "beacon_cluster_lag_entries", c.Lag)
	writeGauge(w, "beacon_cluster_nodes", c.Nodes)
	writeGauge(w, "beacon_cluster_silence_seconds", c.Silence.Seconds())
	writeGauge(w, "beacon_cluster_journal_replicas", c.Replicas)
	writeGauge(w, "beacon_cluster_journal_current_replicas", c.CurrentReplicas)
	metrics.WriteCounterUint64(w, "beacon_cluster_claims_total", c.Claims)
	metrics.WriteCounterUint64(w, "beacon_cluster_forwards_total", c.Forwards)
	metrics.WriteCounterUint64(w, "beacon_cluster_journal_faults_total", c.JournalFaults)
}
