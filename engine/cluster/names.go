package cluster

import (
	"crypto/sha256"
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
//	beacon.NAME.ID.ask.HASH    questions to the member whose name has that hash
//	$KV.BEACON_NAME_ID.KEY     the keys, in the bucket BEACON_NAME_ID, whose stream is KV_BEACON_NAME_ID
//	$KV.BEACON_NAME_ID.tokens  the hashes of the admin tokens, in the same bucket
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
func (n names) tokens() string     { return n.keyPrefix() + "tokens" }

// elections is where JetStream announces each new leader of the stream.
func (n names) elections() string {
	return "$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED." + n.stream()
}

func (n names) node(id journal.NodeID) string {
	return fmt.Sprintf("%snode.%016x", n.prefix(), uint64(id))
}

// questions has a hash of the member's name, which may hold what a subject cannot.
func (n names) questions(member string) string {
	hash := sha256.Sum256([]byte(member))
	return fmt.Sprintf("%sask.%x", n.prefix(), hash[:16])
}

func (n names) prefix() string { return "beacon." + n.cluster + "." + n.id + "." }
