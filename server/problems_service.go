package server

import (
	"fmt"
	"time"
)

const (
	socketsNearlyAll       = 0.8
	replyBuffersNearlyFull = 0.7
)

var serviceRules = []rule{
	{
		name:     "BeaconNotReady",
		severity: SeverityCritical,
		find: func(e *evidence) (string, bool) {
			hasOwnRule := e.now.store.Refusal != nil
			return fmt.Sprintf("The beacon is not ready: %v.", e.notReady), e.notReady != nil && !hasOwnRule
		},
		action: "Wait if it is replaying or catching up, which ends by itself; otherwise read the beacon's log.",
	},
	{
		name:     "BeaconCoinPagesUnreadable",
		severity: SeverityCritical,
		find: func(e *evidence) (string, bool) {
			n := e.increase(justNow, func(r *reading) uint64 { return r.coinErrors })
			return fmt.Sprintf("Coin pages cannot be read, which has just failed %s.", counted(n, "look-up")), n > 0
		},
		action: "Check that --coins is mounted and that the beacon's user can read the page that its log names.",
	},
	{
		name:     "BeaconUpstreamFailing",
		severity: SeverityCritical,
		find: func(e *evidence) (string, bool) {
			n := e.increase(justNow, func(r *reading) uint64 { return r.relayFailures + r.nonDeliveries[reasonGateDown] })
			return fmt.Sprintf("The upstream is down, slow or not to be believed: it has just failed %s.", counted(n, "time")), n > 0
		},
		action: "Check raidax and --upstream; if the beacon's log speaks of signatures, check --raida-id and --coins.",
	},
	{
		name:     "BeaconInternalErrors",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			count := func(r *reading) uint64 { return r.internalErrors }
			// A change of a cluster's active node fails some requests, and mends itself.
			goesOn := e.increase(settling, count) > 0 && e.increase(time.Minute, count) > e.increase(2*settling, count)
			return fmt.Sprintf("%s failed with status 252 in the last minute.", counted(e.increase(time.Minute, count), "request")), goesOn
		},
		action: "Read the error in the beacon's log; clients retry and skip nothing.",
	},
	{
		name:     "BeaconOverloaded",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			if n := e.missed(justNow, reasonBusy); n > 0 {
				return fmt.Sprintf("The commit queue was full, and has just refused %s.", counted(n, "Tell")), true
			}
			isFull := e.lasted(settling, func(r *reading) bool { return r.replyBuffersUsed > replyBuffersNearlyFull })
			return "The buffers are nearly full of replies that clients do not read.", isFull
		},
		action: `For a full queue, give the beacon a faster disk or more CPU; for full buffers, find the clients by their Send-Q in "ss -tn".`,
	},
	{
		name:     "BeaconSocketsNearLimit",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			isNear := e.lasted(settling, func(r *reading) bool { return r.socketsUsed > socketsNearlyAll })
			return fmt.Sprintf("Clients hold %.0f%% of the sockets that the beacon can have.", 100*e.now.socketsUsed), isNear
		},
		action: "Raise the limit on descriptors or memory and restart, or lower --max-connections-per-address if a few addresses hold them.",
	},
	{
		name:     "BeaconLogLinesDropped",
		severity: SeverityWarning,
		find: func(e *evidence) (string, bool) {
			n := e.increase(lately, func(r *reading) uint64 { return r.droppedLogLines })
			return fmt.Sprintf("The beacon's log has lost %s in the last half hour.", counted(n, "line")), n > 0
		},
		action: "See to whatever reads the beacon's standard error, and restart the beacon if that has ended.",
	},
}
