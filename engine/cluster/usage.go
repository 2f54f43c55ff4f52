package cluster

// How large the journal may grow
//
// Three settings limit it: the stream's max_bytes, the account's max_file, which counts every
// replica, and each server's max_file_store. Other streams share the last two. JetStream tells any
// client the first two. It tells the third only to an account that may ask for the servers' VARZ.
// For other accounts it is found by trial: see usage_trial.go.

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
)

const (
	// limitInterval is how long the limits are believed while the journal is far from them.
	limitInterval = time.Minute
	// beyondAnyDisk is a limit that stands for none.
	beyondAnyDisk = 1 << 56
)

// usageGauge measures the journal. One goroutine at a time may use it.
type usageGauge struct {
	stream  *stream
	last    journal.Usage
	askedAt time.Time // When JetStream last told the limits.

	// The last answers stand while JetStream gives no new ones.
	account accountStorage
	servers map[string]serverStorage
	trial   trial
}

// accountStorage is in bytes for one replica.
type accountStorage struct {
	limit  int64
	others int64 // What the account's other streams take.
}

// serverStorage is one server's max_file_store, and how much of it other streams take.
type serverStorage struct{ limit, others int64 }

func (s *stream) usageGauge() *usageGauge {
	return &usageGauge{stream: s, account: accountStorage{limit: journal.Unlimited}, servers: map[string]serverStorage{}}
}

// measure is journal.Config.Usage.
func (g *usageGauge) measure(ctx context.Context) (journal.Usage, error) {
	info, err := g.stream.cluster.streamInfo(ctx, g.stream.names.stream())
	if err != nil {
		return journal.Usage{}, err
	}
	// A full stream has no leader, so the word of any replica is better than none.
	if lacksLeader(info) && int64(info.State.Bytes) < g.last.Bytes {
		return journal.Usage{}, errBehind
	}
	return g.usageOf(ctx, info), nil
}

func (g *usageGauge) usageOf(ctx context.Context, info *jetstream.StreamInfo) journal.Usage {
	bytes := int64(info.State.Bytes)
	isNear := bytes > g.last.Limit/2
	if isNear || time.Since(g.askedAt) > limitInterval {
		g.askLimits(ctx, info)
	}

	usage := journal.Usage{Bytes: bytes, Limit: journal.Unlimited}
	limitTo := func(limit, takenByOthers int64, setting string) {
		if limit < beyondAnyDisk && limit-takenByOthers < usage.Limit {
			usage.Limit = max(0, limit-takenByOthers)
			usage.LimitedBy = setting
		}
	}
	if info.Config.MaxBytes > 0 {
		limitTo(info.Config.MaxBytes, 0, "max_bytes of the stream "+info.Config.Name)
	}
	limitTo(g.account.limit, g.account.others, "max_file of the NATS account")
	for name, server := range g.servers {
		limitTo(server.limit, server.others, "max_file_store of the NATS server "+name)
	}
	if len(g.servers) == 0 {
		limitTo(g.trial.limitBelow(g.account.limit), g.account.others, "max_file_store of the NATS servers")
	}
	g.last = usage
	return usage
}

func (g *usageGauge) askLimits(ctx context.Context, info *jetstream.StreamInfo) {
	if g.stream.cluster.builtIn != nil {
		return // It has no limit but the disks, which the nodes watch.
	}
	g.askServers(ctx, info)
	accountErr := g.askAccount(ctx, info)
	var trialErr error
	if len(g.servers) == 0 {
		trialErr = g.trial.run(ctx, g.stream, info)
	}
	if accountErr == nil && !isTransient(trialErr) {
		g.askedAt = time.Now()
	}
}

func (g *usageGauge) askAccount(ctx context.Context, info *jetstream.StreamInfo) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	account, err := g.stream.cluster.js().AccountInfo(ctx)
	if err == nil {
		g.account = accountStorageOf(account, info)
	}
	return err
}

func accountStorageOf(account *jetstream.AccountInfo, info *jetstream.StreamInfo) accountStorage {
	replicas := int64(max(1, info.Config.Replicas))
	// A tier's limit is for one replica, and an account's without tiers is for all of them.
	tier, hasTier := account.Tiers[fmt.Sprint("R", replicas)]
	limit := tier.Limits.MaxStore
	if !hasTier {
		tier = account.Tier
		limit = tier.Limits.MaxStore / replicas
	}
	if tier.Limits.MaxStore <= 0 {
		limit = journal.Unlimited
	}
	return accountStorage{limit: limit, others: max(0, int64(tier.Store)/replicas-int64(info.State.Bytes))}
}

// storageReply is the part of a server's answer to VARZ that is about its storage.
type storageReply struct {
	Data struct {
		Name      string `json:"server_name"`
		JetStream struct {
			Config struct {
				MaxStorage int64 `json:"max_storage"`
			} `json:"config"`
			Stats struct {
				Storage int64 `json:"storage"`
			} `json:"stats"`
		} `json:"jetstream"`
	} `json:"data"`
}

// askServers notes what the servers that hold a replica say, if the account may ask them.
func (g *usageGauge) askServers(ctx context.Context, info *jetstream.StreamInfo) {
	replies, err := g.stream.cluster.askForMany(varzSubject, nil)
	if err != nil {
		return
	}
	defer unsubscribe(replies)
	ctx, cancel := context.WithTimeout(ctx, pingWindow)
	defer cancel()

	replicas := replicasOf(info)
	answers := map[string]serverStorage{}
	for len(answers) < len(replicas) {
		m, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		var reply storageReply
		err = json.Unmarshal(m.Data, &reply)
		server := reply.Data.JetStream
		holdsReplica := slices.ContainsFunc(replicas, func(r Replica) bool { return r.Server == reply.Data.Name })
		if err == nil && holdsReplica && server.Config.MaxStorage > 0 {
			answers[reply.Data.Name] = serverStorage{limit: server.Config.MaxStorage, others: max(0, server.Stats.Storage-int64(info.State.Bytes))}
		}
	}
	for _, replica := range replicas {
		_, hasAnswered := answers[replica.Server]
		former, isKnown := g.servers[replica.Server]
		if !hasAnswered && isKnown {
			answers[replica.Server] = former
		}
	}
	g.servers = answers
}
