package cluster

import (
	"fmt"

	"github.com/beacon/beacon/engine/cluster/journal"
)

// anyID takes the part of a journal's id in a subject that matches every journal of a cluster.
const anyID = "*"

// names has all that one journal is called in NATS. With NAME for the cluster's name and ID for
// the journal's, the subjects are:
//
//	beacon.NAME.journal.ID     the entries, in the stream BEACON_NAME_ID
//	beacon.NAME.ID.live        each entry again, once it is committed
//	beacon.NAME.ID.node.NODE   forwarded writes
//	beacon.NAME.ID.notes       what the nodes say of themselves
//	$KV.BEACON_NAME_ID.KEY     the keys, in the bucket BEACON_NAME_ID, whose stream is KV_BEACON_NAME_ID
//
// The stream takes beacon.NAME.journal.*, so NATS itself refuses a second journal under one name.
type names struct {
	cluster string
	id      string
}

func (n names) stream() string       { return "BEACON_" + n.cluster + "_" + n.id }
func (n names) bucket() string       { return n.stream() }
func (n names) bucketStream() string { return "KV_" + n.bucket() }

func (n names) entries() string    { return "beacon." + n.cluster + ".journal." + n.id }
func (n names) allEntries() string { return names{cluster: n.cluster, id: anyID}.entries() }
func (n names) live() string       { return n.prefix() + "live" }
func (n names) notes() string      { return n.prefix() + "notes" }
func (n names) keyPrefix() string  { return "$KV." + n.bucket() + "." }

// elections is where JetStream announces each new leader of the stream.
func (n names) elections() string {
	return "$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED." + n.stream()
}

func (n names) node(id journal.NodeID) string {
	return fmt.Sprintf("%snode.%016x", n.prefix(), uint64(id))
}

func (n names) prefix() string { return "beacon." + n.cluster + "." + n.id + "." }
