package api

import (
	"cmp"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/server/admin"
)

const (
	defaultTopSeconds = 600
	defaultTopLimit   = 10
)

func (s *Server) status(c *call, _ none) (admin.Status, error) { return s.beacon.Status(c.ctx) }

func (s *Server) samples(_ *call, q samplesQuery) (sampleList, error) {
	return sampleList{Samples: s.beacon.Samples(q.After)}, nil
}

func (s *Server) top(c *call, q topQuery) (admin.Top, error) {
	seconds := cmp.Or(q.Seconds, new(int32(defaultTopSeconds)))
	limit := cmp.Or(q.Limit, new(defaultTopLimit))
	return s.beacon.Top(c.ctx, time.Duration(*seconds)*time.Second, *limit)
}

func (s *Server) cluster(c *call, _ none) (cluster.Status, error) {
	return s.beacon.ClusterStatus(c.ctx)
}

func (s *Server) changes(c *call, _ none) (admin.Changes, error) { return s.beacon.Changes(c.ctx) }

func (s *Server) summary(c *call, _ none) (admin.Summary, error) { return s.beacon.Summary(c.ctx) }

func (s *Server) mailboxes(c *call, q mailboxesQuery, out *lines[admin.ListedMailbox]) (none, error) {
	return none{}, s.beacon.Mailboxes(c.ctx, q.Top, out.item)
}

func (s *Server) mailbox(c *call, q mailboxQuery) (admin.Mailbox, error) {
	return s.beacon.Mailbox(c.ctx, q.Address, nil)
}

func (s *Server) tells(c *call, q mailboxQuery, out *lines[admin.Tell]) (admin.Mailbox, error) {
	return s.beacon.Mailbox(c.ctx, q.Address, out.item)
}

func (s *Server) blocks(c *call, _ none) (blockList, error) {
	blocks, err := s.beacon.Blocks(c.ctx)
	return blockList{Blocks: blocks, Limit: engine.MaxBlocks}, err
}

func (s *Server) retention(c *call, _ none) (admin.Retention, error) {
	return s.beacon.Retention(c.ctx)
}

func (s *Server) events(c *call, q admin.EventQuery, out *lines[admin.FeedItem]) (none, error) {
	if q.Secrets && !c.isOnSocket {
		return none{}, errSocketOnly
	}
	if q.Follow {
		out.open(emptyLine)
	}
	return none{}, s.beacon.Events(c.ctx, q, out.item)
}

func (s *Server) verify(c *call, _ none, out *lines[none]) (admin.Verification, error) {
	return s.beacon.Verify(c.ctx, out.progress)
}

func (s *Server) tokens(c *call, _ none) (tokenList, error) {
	list, err := s.beacon.Tokens(c.ctx)
	return tokenList{Tokens: list}, err
}

func (s *Server) pin(c *call, _ none, out *lines[backup.Source]) (none, error) {
	source, release, err := s.beacon.Pin(c.ctx)
	if err != nil {
		return none{}, err
	}
	defer release()
	if err := out.item(source); err != nil {
		return none{}, err
	}
	<-c.ctx.Done()
	return none{}, c.ctx.Err()
}

func (s *Server) keyFolder(*call, none) (keyFolder, error) {
	return keyFolder{External: s.beacon.ExternalCoins()}, nil
}
