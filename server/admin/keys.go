package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/member"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const keysPerRequest = 8192

// CommitKeys changes the embedded key store.
type CommitKeys func(context.Context, []coins.Change) error

// keyChange is a coins.Change that can cross the socket, since an AN marshals as a placeholder.
type keyChange struct {
	Mailbox  qmail.Mailbox
	From, To *[16]byte
}

// ClusterKeys returns the way to change the keys of a cluster's member, which is through its
// running node, or nil if the store in dir is no member.
func ClusterKeys(dir string) (CommitKeys, error) {
	membership, err := member.ReadMembership(dir)
	if errors.Is(err, engine.ErrNoStore) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if membership.Journal == "" {
		return nil, nil
	}
	client, err := Dial(dir)
	if errors.Is(err, ErrNotRunning) {
		return nil, fmt.Errorf("%s is %w %s, whose keys are changed through a running node: start this one, or use another. Nothing was changed",
			dir, member.ErrMember, membership.Name)
	}
	if err != nil {
		return nil, err
	}
	return client.changeKeys, nil
}

func (c *Client) changeKeys(ctx context.Context, changes []coins.Change) error {
	for chunk := range slices.Chunk(changes, keysPerRequest) {
		r := request{Operation: opKeys}
		for _, change := range chunk {
			r.Keys = append(r.Keys, keyChange{Mailbox: change.Mailbox, From: (*[16]byte)(change.From), To: (*[16]byte)(change.To)})
		}
		if _, err := call[bool](ctx, c, r, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *Socket) changeKeys(ctx context.Context, sent []keyChange) error {
	if s.ClusterKeys == nil {
		return errors.New("the running beacon is no member of a cluster")
	}
	if external := s.externalCoins(); external != "" {
		return fmt.Errorf("the running node takes its keys from --coins %s, so they must be changed there, and on every node", external)
	}
	var changes []coins.Change
	for _, c := range sent {
		changes = append(changes, coins.Change{Mailbox: c.Mailbox, From: (*qmail.AN)(c.From), To: (*qmail.AN)(c.To)})
	}
	return s.ClusterKeys(ctx, changes)
}
