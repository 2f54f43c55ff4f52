package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server"
)

// Beacon is the Store of the beacon that runs in this process.
type Beacon struct {
	Local
	server  *server.Server
	node    *Node // Nil for a single beacon.
	version string
	log     *slog.Logger
	changes changeList

	answering sync.RWMutex // It is held shared while another node is answered, and guards isClosed.
	isClosed  bool
}

// Node is a beacon's place in its cluster.
type Node struct {
	Cluster *cluster.Cluster
	Keys    *cluster.Keys
}

// ErrSingle says that an operation is only for a member of a cluster.
var ErrSingle = errors.New("the running beacon is no member of a cluster")

// NewBeacon is for a server that is open, and has these options. node is nil for a single beacon.
func NewBeacon(s *server.Server, o *server.Options, node *Node) *Beacon {
	embedded := engine.CoinsDir(o.Data)
	b := &Beacon{
		Local: Local{
			engine:        s.Engine(),
			quota:         quotaOf(o.Engine.MaxTellsPerMailbox),
			retentionFlag: o.Engine.Retention,
			coins:         cmp.Or(o.Coins, embedded),
			coinsAreOwn:   o.Coins == "" || isSameFolder(o.Coins, embedded),
			tokens:        tokenFileIn(o.Data),
		},
		server:  s,
		node:    node,
		version: o.Version,
		log:     cmp.Or(o.Logger, slog.Default()),
	}
	if node != nil {
		b.tokens = func() (tokens.Store, error) { return node.Keys.Tokens(), nil }
		node.Cluster.AnswerQuestions(b.answerNode)
	}
	return b
}

func isSameFolder(a, b string) bool {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB) // It is false if either is missing.
}

// nodeName is empty for a single beacon.
func (b *Beacon) nodeName() string {
	if b.node == nil {
		return ""
	}
	return b.node.Cluster.NodeName()
}

// ClusterStatus takes about a second.
func (b *Beacon) ClusterStatus(ctx context.Context) (cluster.Status, error) {
	if b.node == nil {
		return cluster.Status{}, ErrSingle
	}
	return b.node.Cluster.Status(ctx)
}

// ExternalCoins returns the beacon's coin folder, or "" if that is the embedded key store.
func (b *Beacon) ExternalCoins() string {
	if b.coinsAreOwn {
		return ""
	}
	return b.coins
}

// ChangeKeys changes the keys of the beacon's cluster.
func (b *Beacon) ChangeKeys(ctx context.Context, changes []coins.Change) error {
	if b.node == nil {
		return ErrSingle
	}
	if !b.coinsAreOwn {
		return fmt.Errorf("the running node takes its keys from --coins %s, so they must be changed there, and on every node", b.coins)
	}
	return b.node.Keys.Change(ctx, changes)
}

// Close stops answering other nodes. The engine is the server's to close, afterwards.
func (b *Beacon) Close() error {
	b.answering.Lock()
	defer b.answering.Unlock()
	b.isClosed = true
	return nil
}
