package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

const forgetInterval = time.Second

// forgetFormerAddress has a peer that has moved take its old address off the list of members, where it
// would count as a node that is down. It keeps trying until that is done, or the Cluster is closed.
func (c *Cluster) forgetFormerAddress() {
	former := c.builtIn.self.MovedFrom
	_, isTakenAgain := c.builtIn.file.At(former)
	if former == "" || isTakenAgain {
		return
	}
	s := c.streamWithID(c.builtIn.file.Journal)
	isForgotten := false
	c.every(forgetInterval, func(ctx context.Context) {
		if isForgotten {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, journal.WriteTimeout)
		defer cancel()
		facts, members, err := journal.ReadFacts(ctx, s)
		if err != nil || facts.MembersAt == 0 {
			return
		}
		isForgotten = !slices.Contains(members, former)
		if !isForgotten {
			_ = journal.RemoveMember(ctx, s, former) // The next round shows whether it worked.
		}
	})
}
