package api

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/internal/duration"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server/admin"
)

// record notes a change under the caller's name. One that failed is noted too, since it may have taken effect.
func (c *call) record(failure error, format string, args ...any) {
	c.server.beacon.Record(c.change(failure, format, args...))
}

func (c *call) change(failure error, format string, args ...any) admin.Change {
	text := fmt.Sprintf(format, args...)
	if failure != nil {
		text += fmt.Sprintf(" (this failed: %v)", c.cause(failure))
	}
	return admin.Change{By: c.caller.name, Text: text}
}

// announce logs a long change before it begins, so that not even a crash leaves it without a name. It also opens
// the stream, so that a failure on the way cannot be taken for a refusal.
func (c *call) announce(out *lines[admin.Tell], format string, args ...any) {
	out.open(emptyLine)
	c.server.log.Info("admin change begins", "by", c.caller.name, "change", fmt.Sprintf(format, args...))
}

func (r blockRequest) blocks() (blocks []engine.Block, names string, err error) {
	var words []string
	for _, b := range r.Blocks {
		if b.Sender == nil {
			return nil, "", problemf(http.StatusBadRequest, "each block needs a sender")
		}
		block := engine.Block{Sender: *b.Sender, To: b.To}
		blocks = append(blocks, block)
		words = append(words, block.String())
	}
	if len(blocks) == 0 {
		return nil, "", problemf(http.StatusBadRequest, "the request names no block")
	}
	return blocks, admin.Series(words), nil
}

func (s *Server) block(c *call, r blockRequest) (changeCount, error) {
	blocks, names, err := r.blocks()
	if err != nil {
		return changeCount{}, err
	}
	added, err := s.beacon.Block(c.ctx, blocks)
	if added > 0 || err != nil {
		c.record(err, "blocked %s", names)
	}
	return changeCount{Changed: added}, err
}

func (s *Server) unblock(c *call, r blockRequest) (changeCount, error) {
	blocks, names, err := r.blocks()
	if err != nil {
		return changeCount{}, err
	}
	removed, err := s.beacon.Unblock(c.ctx, blocks)
	if removed > 0 || err != nil {
		c.record(err, "unblocked %s", names)
	}
	return changeCount{Changed: removed}, err
}

func watcherOf(out *lines[admin.Tell], list bool) admin.Watcher {
	if list {
		return admin.Watcher{Progress: out.progress, Visit: out.item}
	}
	return admin.Watcher{Progress: out.progress}
}

func (s *Server) purge(c *call, r purgeRequest, out *lines[admin.Tell]) (admin.PurgeResult, error) {
	if err := r.Check(); err != nil {
		return admin.PurgeResult{}, err
	}
	if r.Apply {
		c.announce(out, "purge %s", r.Selection)
	}
	result, err := s.beacon.Purge(c.ctx, r.PurgeRequest, watcherOf(out, r.List))
	if r.Apply {
		change := c.change(err, "purged %s: %s", r.Selection, admin.CountOf(result.Tells, "Tell"))
		if result.Tells > 0 {
			change.Undo = new(r.Undo(result))
		}
		s.beacon.Record(change)
	}
	return result, err
}

func (s *Server) unpurge(c *call, r unpurgeRequest, out *lines[admin.Tell]) (admin.UnpurgeResult, error) {
	if err := r.Check(); err != nil {
		return admin.UnpurgeResult{}, err
	}
	if r.Apply {
		c.announce(out, "unpurge %s", r.Selection)
	}
	result, err := s.beacon.Unpurge(c.ctx, r.UnpurgeRequest, watcherOf(out, r.List))
	if r.Apply {
		c.record(err, "unpurged %s: %s", r.Selection, admin.CountOf(result.Tells, "Tell"))
	}
	return result, err
}

func (s *Server) retire(c *call, q deviceQuery) (retirement, error) {
	acks, err := s.beacon.Retire(c.ctx, q.Address, q.Device)
	c.record(err, "retired device %d of %s", q.Device, q.Address)
	return retirement{Acks: acks}, err
}

func (s *Server) setRetention(c *call, r retentionRequest) (engine.RetentionPreview, error) {
	to := time.Duration(r.Retention)
	effect, err := s.beacon.SetRetention(c.ctx, to, !r.Apply)
	if r.Apply && to > 0 {
		c.record(err, "set the retention to %s", duration.Text(to))
	}
	return effect, err
}

func (s *Server) addToken(c *call, token tokens.Token) (changeCount, error) {
	if err := tokens.CheckName(token.Name); err != nil {
		return changeCount{}, problemf(http.StatusBadRequest, "%v", err)
	}
	added, err := s.beacon.AddToken(c.ctx, token)
	if added || err != nil {
		c.record(err, "added the token %s with the role %s", token.Name, token.Role)
	}
	if !added {
		return changeCount{}, err
	}
	return changeCount{Changed: 1}, err
}

// removeToken does not use the call's context, which ends half-way if a token removes itself.
func (s *Server) removeToken(c *call, q tokenQuery) (none, error) {
	if err := tokens.CheckName(q.Name); err != nil {
		return none{}, problemf(http.StatusBadRequest, "%v", err)
	}
	err := s.beacon.RemoveToken(s.ctx, q.Name)
	if !errors.Is(err, tokens.ErrUnknown) { // What names no token may be a secret.
		c.record(err, "removed the token %s", q.Name)
	}
	return none{}, err
}

func (s *Server) importTells(c *call, r importRequest) (verdictList, error) {
	verdicts, err := s.beacon.Import(c.ctx, r.Tells, !r.Apply)
	if r.Apply {
		c.record(err, "imported %s", admin.CountOf(len(r.Tells), "file"))
	}
	return verdictList{Verdicts: verdicts}, err
}

func (s *Server) changeKeys(c *call, r keysRequest) (none, error) {
	var changes []coins.Change
	for _, sent := range r.Changes {
		changes = append(changes, coins.Change{Mailbox: sent.Mailbox, From: (*qmail.AN)(sent.From), To: (*qmail.AN)(sent.To)})
	}
	err := s.beacon.ChangeKeys(c.ctx, changes)
	c.record(err, "changed the keys of %s", admin.CountOf(len(changes), "mailbox"))
	return none{}, err
}
