package cluster

// What the operator's own NATS servers must be
//
// Each must be 2.12 or later. 2.9 cannot sync every write, 2.10 ignores the batch of a direct get,
// and with 2.11 it is not safe to wipe a server. Each must also be known to sync every write, or be
// vouched for by Options.AssumeSync.
//
// Init and Open refuse other servers. A server that is down cannot be asked, and must not keep a node
// from starting, so a running node asks again now and then. It only reports what it finds, as Status
// does: to stop would turn one server's wrong setting into an outage.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	minMajor, minMinor = 2, 12
	// surveyPatience is how long a server may leave its setting unknown. It outlasts peerSilence, so that one
	// which has just died is excused.
	surveyPatience = peerSilence + 2*time.Second
	// resurveyInterval is how often a running node asks again.
	resurveyInterval = time.Minute

	syncAdvice = `without "sync_interval: always", a power cut can lose accepted Tells`
)

// isTooOld is false for a version that is not known.
func isTooOld(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && slices.Compare([]int{major, minor}, []int{minMajor, minMinor}) < 0
}

// requireVersion looks at the server at hand. It comes first, since an old one may not understand what follows.
func requireVersion(conn *nats.Conn) error {
	server := serverFacts{name: conn.ConnectedServerName(), version: conn.ConnectedServerVersion()}
	s := newSurvey()
	s.add(server)
	return s.judge([]string{server.name}).fault(false)
}

// findings are the servers that fall short, by how.
type findings struct {
	tooOld        []string // Each with its version.
	notSyncing    []string
	unknown       []string
	monitorErrors []error
}

// judge looks at the named servers.
func (s *survey) judge(names []string) findings {
	f := findings{monitorErrors: s.monitorErrors}
	for _, name := range slices.Sorted(slices.Values(names)) {
		server := s.servers[name]
		switch {
		case isTooOld(server.version):
			f.tooOld = append(f.tooOld, name+" is "+server.version)
		case server.sync == syncLater:
			f.notSyncing = append(f.notSyncing, name)
		case server.sync == syncUnknown:
			f.unknown = append(f.unknown, name)
		}
	}
	return f
}

// fault is what the servers themselves have admitted, or nil.
func (f findings) fault(assumeSync bool) error {
	if len(f.tooOld) > 0 {
		return fmt.Errorf("a cluster needs nats-server %d.%d or later, and %s: upgrade NATS first", minMajor, minMinor, strings.Join(f.tooOld, ", "))
	}
	if len(f.notSyncing) > 0 && !assumeSync {
		return fmt.Errorf("these NATS servers do not sync every write: %s; %s, so set that in their jetstream block and restart them", strings.Join(f.notSyncing, ", "), syncAdvice)
	}
	return nil
}

// doubt is nil if no server's setting is unknown.
func (f findings) doubt(assumeSync bool) error {
	if len(f.unknown) == 0 || assumeSync {
		return nil
	}
	subject := strings.Join(f.unknown, ", ")
	for _, err := range f.monitorErrors {
		subject += fmt.Sprintf(" (%v)", err)
	}
	return fmt.Errorf("cannot tell whether these NATS servers sync every write: %s; %s. Let the account import %s, or give --nats-monitor for each server, "+
		"or, if you know that they sync, give --nats-assume-sync (BEACON_NATS_ASSUME_SYNC=true)", subject, syncAdvice, varzSubject)
}

// surveyOf asks until it has all that is needed of the named servers, or has tried each way once.
func (c *Cluster) surveyOf(ctx context.Context, s *survey, names []string) findings {
	isLacking := func(name string) bool {
		server := s.servers[name]
		return server.version == "" || server.sync == syncUnknown && !c.link.options.AssumeSync
	}
	s.ask(ctx, c.link, func() bool { return !slices.ContainsFunc(names, isLacking) })
	return s.judge(names)
}

// require refuses servers that fall short. look is one round of a survey.
func (c *Cluster) require(ctx context.Context, look func(*survey) (findings, error)) error {
	if c.isBuiltIn() {
		return nil
	}
	assumeSync := c.link.options.AssumeSync
	s := newSurvey()
	var doubtedSince time.Time
	for {
		f, err := look(s)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		if err := f.fault(assumeSync); err != nil {
			return err
		}
		doubt := f.doubt(assumeSync)
		if doubt == nil {
			c.warnOfWrongAssumption(f)
			return nil
		}
		if doubtedSince.IsZero() {
			doubtedSince = time.Now()
		} else if time.Since(doubtedSince) > surveyPatience {
			return doubt
		}
		time.Sleep(retryPause)
	}
}

func (c *Cluster) warnOfWrongAssumption(f findings) {
	if len(f.notSyncing) > 0 {
		c.logger.Warn("--nats-assume-sync is given, but these NATS servers say that they do not sync every write; "+syncAdvice, "servers", strings.Join(f.notSyncing, ", "))
	}
}

// requireOfAllServers comes before a journal is created, since JetStream may place it on any server of its cluster.
func (c *Cluster) requireOfAllServers(ctx context.Context) error {
	return c.require(ctx, func(s *survey) (findings, error) {
		s.ask(ctx, c.link, func() bool { return false })
		own := c.conn().ConnectedClusterName()
		names := slices.Collect(maps.Keys(s.servers))
		ofOwnCluster := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return s.servers[name].cluster != own })
		// A leaf node's own cluster may have no JetStream.
		if len(ofOwnCluster) > 0 {
			names = ofOwnCluster
		}
		return s.judge(names), nil
	})
}

// requireOfReplicas looks at the servers that hold the journal and are up. It waits for a quorum of them.
func (s *stream) requireOfReplicas(ctx context.Context) error {
	c := s.cluster
	return c.require(ctx, func(known *survey) (findings, error) {
		info, err := request(ctx, c, func(ctx context.Context) (*jetstream.StreamInfo, error) {
			info, err := c.streamInfo(ctx, s.names.stream())
			if err == nil && !hasQuorum(info) {
				return nil, errNoQuorum
			}
			return info, err
		})
		if err != nil {
			return findings{}, err
		}
		return c.surveyOf(ctx, known, heardReplicas(info)), nil
	})
}

// replicaFault is what the journal's servers admit now, or nil.
func (c *Cluster) replicaFault(ctx context.Context, info *jetstream.StreamInfo) error {
	if c.isBuiltIn() {
		return nil
	}
	return c.surveyOf(ctx, newSurvey(), heardReplicas(info)).fault(c.link.options.AssumeSync)
}

// watchServers logs what replicaFault finds, until the Cluster is closed.
func (s *stream) watchServers() {
	c := s.cluster
	c.every(resurveyInterval, func(ctx context.Context) {
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		info, err := c.streamInfo(asking, s.names.stream())
		if err != nil {
			return
		}
		if err := c.replicaFault(ctx, info); err != nil {
			c.logger.Error("a NATS server is not fit to keep the journal, and this node would not start with it", "error", err)
		}
	})
}
