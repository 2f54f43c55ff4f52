package server

import (
	"fmt"
	"time"
)

const (
	maxSilence        = 15 * time.Second
	maxLag            = 1000
	journalNearlyFull = 0.8
	flappingWindow    = 15 * time.Minute
	maxClaims         = 3
)

// clusterRules give this node's view. Each node reports a member that is down, since the operator may be looking at any.
var clusterRules = []rule{
	{
		name:     "BeaconClusterOutOfTouch",
		severity: SeverityCritical,
		find: func(e *evidence) (string, bool) {
			silence := e.now.cluster.Silence
			text := fmt.Sprintf("This node has been out of touch with its cluster for %s, so it takes no write and gives out no mail.", inWords(silence))
			return text, silence > maxSilence
		},
		action: `Run "beacon cluster status" to see why, and start nodes or mend the network until most can reach each other.`,
	},
	{
		name:     "BeaconClusterJournalDamaged",
		severity: SeverityCritical,
		find: func(e *evidence) (string, bool) {
			n := e.increase(historyLength, func(r *reading) uint64 { return r.cluster.JournalFaults })
			return "A replica of the journal is damaged, so a new node may be unable to join.", n > 0
		},
		action: `Follow "A lost or harmed journal" in the cluster guide; the nodes' own logs are whole.`,
	},
	{
		name:     "BeaconClusterMemberDown",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			text := fmt.Sprintf("Only %d of the cluster's %d members can be heard.", e.now.cluster.Nodes, e.now.cluster.Members)
			return text, e.lasted(settling, func(r *reading) bool { return r.cluster.Nodes < r.cluster.Members })
		},
		action: `Start the member that "beacon cluster status" names, or run "beacon cluster remove" if it is gone for good.`,
	},
	{
		name:     "BeaconClusterNodeAlone",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			// A new cluster's first node is alone until the others are set up.
			isAlone := e.lasted(5*time.Minute, func(r *reading) bool { return r.cluster.Nodes == 1 })
			return "This node hears no other, so nobody would take over from it.", isAlone
		},
		action: "Start the other nodes.",
	},
	{
		name:     "BeaconClusterReplicaMissing",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			text := fmt.Sprintf("Only %d of the journal's %d replicas can be shown to be up to date.", e.now.cluster.CurrentReplicas, e.now.cluster.Replicas)
			return text, e.lasted(time.Minute, func(r *reading) bool { return r.cluster.CurrentReplicas < r.cluster.Replicas })
		},
		action: `Start or replace the server that "beacon cluster status" names, since another failure may stop all writes.`,
	},
	{
		name:     "BeaconClusterJournalFilling",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			c := &e.now.cluster
			if c.JournalLimit == nil {
				return "", false
			}
			text := fmt.Sprintf("The journal has %s, and Tells are refused at %s.", inBytes(c.JournalBytes), inBytes(*c.JournalLimit))
			return text, float64(c.JournalBytes) > journalNearlyFull*float64(*c.JournalLimit)
		},
		action: "Add disk space on every machine, or shorten the retention.",
	},
	{
		name:     "BeaconClusterLagging",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			text := fmt.Sprintf("This node is %s behind the others, so its reads are late.", counted(e.now.cluster.Lag, "commit"))
			return text, e.lasted(settling, func(r *reading) bool { return r.cluster.Lag > maxLag })
		},
		action: "Check whether its disk or its link to the others is too slow for the writes.",
	},
	{
		name:     "BeaconClusterFlapping",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			n := e.increase(flappingWindow, func(r *reading) uint64 { return r.cluster.Claims })
			return fmt.Sprintf("This node has become the active one %d times in %s, and each change holds up writes.", n, inWords(flappingWindow)), n > maxClaims
		},
		action: "Look for a slow disk, a lossy link, or a node that is being paused.",
	},
	{
		name:     "BeaconClusterSettingsDiffer",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			return "The nodes differ in their quota.", e.lasted(settling, func(r *reading) bool { return r.cluster.SettingsDiffer })
		},
		action: "Give all nodes the same --max-tells-per-mailbox.",
	},
}

// journalHasRoom is true on a single beacon.
func (r *reading) journalHasRoom() bool {
	return r.cluster.JournalLimit == nil || r.cluster.JournalBytes < *r.cluster.JournalLimit
}
