package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

var (
	carol            = qmail.Mailbox{Serial: 3}
	oldKey, otherKey = &qmail.AN{1}, &qmail.AN{2}
)

func (n *node) change(t *testing.T, m qmail.Mailbox, from, to *qmail.AN) {
	t.Helper()
	must(t, n.keys.Change(t.Context(), []coins.Change{{Mailbox: m, From: from, To: to}}))
}

func (n *node) stop(t *testing.T) {
	must(t, n.Close())
	n.cluster.Close()
}

func (n *node) bucketStream(t *testing.T) jetstream.Stream {
	s, err := n.cluster.js().Stream(t.Context(), n.keys.bucket.names.bucketStream())
	must(t, err)
	return s
}

// submit returns the error of a write that was checked under a generation of keys.
func (n *node) submit(checkedUnder engine.KeyGeneration) error {
	done := make(chan error, 1)
	w := engine.Write{Publication: newTell(), CheckedUnder: checkedUnder, Done: func(w *engine.Write) { done <- w.Err }}
	if err := n.Submit(&w); err != nil {
		return err
	}
	n.Lead()
	return <-done
}

func TestOnceAChangeHasEndedNoNodeTakesAWriteThatWasCheckedBeforeIt(t *testing.T) {
	nodes := threeNodes(t, named(t))
	for i, step := range [][2]*qmail.AN{{nil, oldKey}, {oldKey, otherKey}, {otherKey, nil}} {
		before := nodes[i].KeyGeneration()
		nodes[i].change(t, bob, step[0], step[1])
		for _, n := range nodes {
			if !n.keys.Behind() {
				must(t, n.hasKey(bob, step[1]))
			}
			eventually(t, func() error {
				err := n.submit(before)
				if err == nil {
					t.Fatal("a write under the old keys was taken")
				}
				if errors.Is(err, engine.ErrKeysChanged) {
					return nil
				}
				return err
			})
			eventually(t, func() error { return n.submit(n.KeyGeneration()) })
		}
	}
}

// putBucketBack leaves the bucket as it was after three mailboxes had been added.
func (n *node) putBucketBack(t *testing.T) {
	added := []coins.Change{{Mailbox: alice, To: oldKey}, {Mailbox: bob, To: oldKey}, {Mailbox: carol, To: oldKey}}
	must(t, n.keys.bucket.recreate(t.Context(), bucketState{hasAllKeys: true}))
	must(t, n.keys.bucket.createMissing(t.Context(), added))
}

func TestBucketThatLosesKeysIsFilledAgainAndErasesNone(t *testing.T) {
	for name, harm := range map[string]func(*testing.T, *node){
		"emptied": func(t *testing.T, n *node) { must(t, n.bucketStream(t).Purge(t.Context())) },
		"without one key": func(t *testing.T, n *node) {
			must(t, n.bucketStream(t).Purge(t.Context(), jetstream.WithPurgeSubject(n.keys.bucket.subjectOf(bob))))
		},
		"deleted": func(t *testing.T, n *node) {
			must(t, n.cluster.js().DeleteStream(t.Context(), n.keys.bucket.names.bucketStream()))
		},
		"put back": func(t *testing.T, n *node) {
			n.putBucketBack(t)
		},
		"put back under a change": func(t *testing.T, n *node) {
			before, err := n.keys.bucket.state(t.Context())
			must(t, err)
			n.putBucketBack(t)
			written, err := n.keys.bucket.put(t.Context(), []coins.Change{{Mailbox: alice, To: oldKey}, {Mailbox: carol, To: oldKey}})
			must(t, err)
			refused(t, n.keys.logChange(t.Context(), written, before.keyState()), errKeysLost.Error())
		},
		"filled again by a node that was then stopped": func(t *testing.T, n *node) {
			must(t, n.bucketStream(t).Purge(t.Context()))
			must(t, n.keys.bucket.setMetadata(t.Context(), metaRefills, "1"))
			_, err := n.keys.bucket.refillFrom(t.Context(), filepath.Join(n.dir, "coins"), n.keys.bucket.createMissing)
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			o, dir := named(t), t.TempDir()
			_, err := found(t, o, dir)
			must(t, err)
			first, absent := join(t, o, dir), join(t, o, t.TempDir())
			for _, m := range []qmail.Mailbox{alice, bob, carol} {
				first.change(t, m, nil, oldKey)
			}
			absent.stop(t)
			first.change(t, carol, oldKey, nil)
			first.change(t, bob, oldKey, otherKey)
			first.stop(t)
			c := connect(t, o)
			harm(t, &node{cluster: c, dir: dir, keys: newKeys(c.streamWithID(first.keys.bucket.names.id), "", tokenFile{})})

			status, err := c.Status(t.Context())
			must(t, err)
			if !slices.ContainsFunc(status.Problems, func(p string) bool { return strings.Contains(p, errKeysLost.Error()) }) {
				t.Fatalf("the problems are %q", status.Problems)
			}

			first = join(t, o, dir)
			dave := qmail.Mailbox{Serial: 4}
			eventually(t, func() error { return first.keys.Change(t.Context(), []coins.Change{{Mailbox: dave, To: otherKey}}) })
			for _, n := range []*node{first, join(t, o, absent.dir), join(t, o, t.TempDir())} {
				must(t, errors.Join(n.hasKey(alice, oldKey), n.hasKey(bob, otherKey), n.hasKey(carol, nil), n.hasKey(dave, otherKey)))
			}
		})
	}
}

func TestNodeThatLacksKeysWhichTheBucketHasLostStaysOut(t *testing.T) {
	o, dir := named(t), t.TempDir()
	must(t, coins.Apply(filepath.Join(dir, "coins"), []coins.Change{{Mailbox: alice, To: oldKey}}))
	_, err := found(t, o, dir)
	must(t, err)
	s, _, err := connect(t, o).findStream(t.Context(), o.Name)
	must(t, err)
	logged, err := s.bucket().state(t.Context())
	must(t, err)
	must(t, (&node{cluster: s.cluster, keys: newKeys(s, "", tokenFile{})}).bucketStream(t).Purge(t.Context()))

	empty := newKeys(s, filepath.Join(t.TempDir(), "coins"), tokenFile{})
	if err := empty.copy.reach(t.Context(), logged.keyState()); !errors.Is(err, errKeysLost) {
		t.Fatalf("an empty node reaches the keys: %v", err)
	}
	must(t, join(t, o, dir).hasKey(alice, oldKey))
	must(t, join(t, o, t.TempDir()).hasKey(alice, oldKey))
}

func TestNodeKeepsChangesOfKeysThatTheJournalAndTheBucketHaveLost(t *testing.T) {
	o, dir := named(t), t.TempDir()
	_, err := found(t, o, dir)
	must(t, err)
	n := join(t, o, dir)
	for _, m := range []qmail.Mailbox{alice, bob, carol} {
		n.change(t, m, nil, oldKey)
	}
	earlier := n.keys.node.LoggedKeys()
	n.change(t, bob, oldKey, otherKey)
	n.stop(t)

	n.keys = newKeys(connect(t, o).streamWithID(n.keys.bucket.names.id), filepath.Join(dir, "coins"), n.keys.tokens.file)
	n.putBucketBack(t)
	refused(t, n.keys.copy.reach(t.Context(), earlier), "has changes of keys")
	must(t, n.hasKey(bob, otherKey))
}

func TestStatusFindsAChangeOfKeysThatNobodyLogs(t *testing.T) {
	o := named(t)
	_, err := found(t, o, t.TempDir())
	must(t, err)
	c := connect(t, o)
	s, _, err := c.findStream(t.Context(), o.Name)
	must(t, err)
	must(t, s.bucket().createMissing(t.Context(), []coins.Change{{Mailbox: alice, To: oldKey}}))
	status, err := c.Status(t.Context())
	must(t, err)
	if !strings.Contains(strings.Join(status.Problems, "\n"), "has not reached all nodes") {
		t.Fatalf("the problems are %q", status.Problems)
	}
}

func TestKeyThatTheClusterDoesNotHaveIsSetAsideAndOneThatItLostIsPutBack(t *testing.T) {
	o, dir := named(t), t.TempDir()
	_, err := found(t, o, dir)
	must(t, err)
	first := join(t, o, dir)
	first.change(t, bob, nil, oldKey)

	restored := t.TempDir()
	must(t, coins.Apply(filepath.Join(restored, "coins"), []coins.Change{{Mailbox: alice, To: otherKey}}))
	second := join(t, o, restored)
	must(t, second.hasKey(alice, nil))
	page, err := os.ReadFile(filepath.Join(restored, "coins/00/00/0000.bin"))
	must(t, err)
	if strings.Contains(string(page), "withdrawn") {
		t.Fatal("the key is marked as removed, so a backup would drop it")
	}
	aside := &node{dir: t.TempDir()}
	must(t, os.Rename(filepath.Join(restored, "coins", setAsideDir), filepath.Join(aside.dir, "coins")))
	must(t, aside.hasKey(alice, otherKey))

	// The folder has followed this bucket, so it shows a loss that the count of keys has hidden.
	second.stop(t)
	must(t, coins.Apply(filepath.Join(restored, "coins"), []coins.Change{{Mailbox: carol, To: otherKey}}))
	must(t, join(t, o, restored).hasKey(carol, otherKey))
	eventually(t, func() error { return first.hasKey(carol, otherKey) })
}

func TestStatusMissesAMemberThatIsDownUntilItIsRemoved(t *testing.T) {
	o := named(t)
	nodes := threeNodes(t, o)
	c := connect(t, o)
	wantDown := func(names ...string) func() error {
		return func() error {
			status, err := c.Status(t.Context())
			if err == nil && (!slices.Equal(status.Down, names) || len(status.Problems) != len(names)) {
				return fmt.Errorf("%q are down, and the problems are %q", status.Down, status.Problems)
			}
			return err
		}
	}
	eventually(t, wantDown())
	refused(t, c.RemoveMember(t.Context(), nodes[2].dir), "is running")
	nodes[2].stop(t)
	eventually(t, wantDown(nodes[2].dir))
	refused(t, c.RemoveMember(t.Context(), "nobody"), "has no member")
	eventually(t, func() error { return c.RemoveMember(t.Context(), nodes[2].dir) })
	eventually(t, wantDown())
}
