package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail/coins"
)

func tokenNamed(name string) tokens.Token {
	return tokens.Token{Name: name, Role: tokens.Read, Hash: tokens.Secret(name).Hash()}
}

func addTokens(t *testing.T, store tokens.Store, names ...string) {
	t.Helper()
	for _, name := range names {
		added, err := store.Add(t.Context(), tokenNamed(name))
		if err != nil || !added {
			t.Fatalf("%s was not added: %v", name, err)
		}
	}
}

func listsTokens(store tokens.Store, want ...string) error {
	list, err := store.List()
	var names []string
	for _, token := range list {
		names = append(names, token.Name)
	}
	if err == nil && !slices.Equal(names, want) {
		return fmt.Errorf("the tokens are %q, want %q", names, want)
	}
	return err
}

func fileOfTokens(t *testing.T, dir string) *tokens.File {
	file, err := tokens.OpenFile(dir)
	must(t, err)
	return file
}

func (n *node) lookup(name string) error {
	_, err := n.keys.Tokens().Lookup(tokenNamed(name).Hash)
	return err
}

// hasTokens wants them in the node's memory and in its file.
func (n *node) hasTokens(t *testing.T, want ...string) {
	t.Helper()
	eventually(t, func() error {
		return errors.Join(listsTokens(n.keys.Tokens(), want...), listsTokens(fileOfTokens(t, n.dir), want...))
	})
}

// setup is where the nodes of a test keep their keys.
type setup struct{ hasFolder bool }

var setups = map[string]setup{"embedded keys": {hasFolder: true}, "keys kept elsewhere": {}}

func (s setup) keysDir(dir string) string {
	if !s.hasFolder {
		return ""
	}
	return filepath.Join(dir, "coins")
}

func (s setup) found(t *testing.T, o Options, dir string) {
	t.Helper()
	_, err := connect(t, o).Init(t.Context(), dir, engine.Options{RAIDA: new(testRAIDA)}, s.keysDir(dir))
	must(t, err)
}

func (s setup) join(t *testing.T, o Options, dir string) *node {
	t.Helper()
	return joinWithKeysIn(t, o, dir, s.keysDir(dir))
}

func TestTokenIsGoodOnEveryNodeOnceAddedAndOnNoneOnceRemoved(t *testing.T) {
	for name, s := range setups {
		t.Run(name, func(t *testing.T) {
			o, dir := named(t), t.TempDir()
			s.found(t, o, dir)
			nodes := []*node{s.join(t, o, dir), s.join(t, o, t.TempDir()), s.join(t, o, t.TempDir())}
			nodes[0].awaitWellCluster(t)
			wantErr(t, nodes[0].keys.Tokens().Remove(t.Context(), "0"), tokens.ErrUnknown)

			for i := range nodes {
				name := strconv.Itoa(i)
				addTokens(t, nodes[i].keys.Tokens(), name)
				for _, n := range nodes {
					if err := n.lookup(name); !errors.Is(err, engine.ErrBehind) {
						must(t, err)
					}
					n.hasTokens(t, name)
				}
				must(t, nodes[(i+1)%3].keys.Tokens().Remove(t.Context(), name))
				for _, n := range nodes {
					wantErr(t, n.lookup(name), tokens.ErrUnknown)
				}
			}
		})
	}
}

func TestClusterRefusesAndRepeatsChangesOfTokensAsASingleBeaconDoes(t *testing.T) {
	first, second := twoNodes(t, named(t))
	addTokens(t, first.keys.Tokens(), "good", "leaked")
	must(t, first.keys.Tokens().Remove(t.Context(), "leaked"))
	first.change(t, bob, nil, oldKey)

	store := second.keys.Tokens()
	if added, err := store.Add(t.Context(), tokenNamed("good")); added || err != nil {
		t.Fatalf("a repeated Add gives %v, %v", added, err)
	}
	_, err := store.Add(t.Context(), tokenNamed("leaked"))
	wantErr(t, err, tokens.ErrConflict)
	_, err = store.Add(t.Context(), tokenNamed("no name"))
	refused(t, err, "name must be")
	wantErr(t, store.Remove(t.Context(), "leaked"), tokens.ErrUnknown)
	second.hasTokens(t, "good")
}

func TestRivalAdditionsOfTokensAreAllKept(t *testing.T) {
	nodes := threeNodes(t, named(t))
	var adders sync.WaitGroup
	for i := range 6 {
		adders.Go(func() {
			if _, err := nodes[i%3].keys.Tokens().Add(t.Context(), tokenNamed(strconv.Itoa(i))); err != nil {
				t.Error(err)
			}
		})
	}
	adders.Wait()
	for _, n := range nodes {
		n.hasTokens(t, "0", "1", "2", "3", "4", "5")
	}
}

func TestNodeThatIsCutOffAdmitsNoTokenOnceItsRemovalHasEnded(t *testing.T) {
	servers := ownServers(t, unadvertised)
	o := Options{URLs: servers.URLs(), Name: "cut"}
	first, _ := twoNodes(t, o)
	relays, relayed := newRelays(t, o.URLs)
	cutOff := join(t, Options{URLs: relayed, Name: o.Name}, t.TempDir())
	first.awaitWellCluster(t)
	addTokens(t, first.keys.Tokens(), "good", "leaked")
	cutOff.hasTokens(t, "good", "leaked")

	for _, r := range relays {
		r.set(refusing)
	}
	eventually(t, cutOff.keysAreBehind(true))
	// So far this could be a failover.
	if err := cutOff.lookup("good"); err != nil && cutOff.keys.node.HasLease() {
		t.Fatalf("a node with a lease gives %v", err)
	}
	wantErr(t, cutOff.lookup("added meanwhile"), engine.ErrBehind)

	must(t, first.keys.Tokens().Remove(t.Context(), "leaked"))
	wantErr(t, cutOff.lookup("leaked"), engine.ErrBehind)
	wantErr(t, listsTokens(cutOff.keys.Tokens()), engine.ErrBehind)

	for _, r := range relays {
		r.set(passing)
	}
	cutOff.hasTokens(t, "good")
}

func TestRepeatedRemovalEndsOnlyOnceTheInterruptedOneHolds(t *testing.T) {
	first, second := twoNodes(t, named(t))
	addTokens(t, first.keys.Tokens(), "leaked")
	_, err := first.keys.bucket.editTokens(t.Context(), func(set tokens.Set) (tokens.Set, bool, error) {
		next, err := set.Without("leaked")
		return next, true, err
	})
	must(t, err)

	wantErr(t, first.keys.Tokens().Remove(t.Context(), "leaked"), tokens.ErrUnknown)
	wantErr(t, second.lookup("leaked"), tokens.ErrUnknown)
}

// storeWithTokens returns a single beacon's directory, with the token "good" and a removed one, "leaked".
func storeWithTokens(t *testing.T) string {
	dir := t.TempDir()
	single, err := engine.Open(t.Context(), dir, engine.Options{RAIDA: new(testRAIDA)})
	must(t, err)
	file := fileOfTokens(t, dir)
	addTokens(t, file, "good", "leaked")
	must(t, errors.Join(file.Remove(t.Context(), "leaked"), single.Close()))
	return dir
}

func TestTokensGoWithAStoreIntoAClusterAndOutOfIt(t *testing.T) {
	for name, s := range setups {
		t.Run(name, func(t *testing.T) {
			o, strangers := named(t), t.TempDir()
			s.found(t, o, storeWithTokens(t))
			addTokens(t, fileOfTokens(t, strangers), "stranger")
			n := s.join(t, o, strangers)
			n.hasTokens(t, "good")
			_, err := n.keys.Tokens().Add(t.Context(), tokenNamed("leaked"))
			wantErr(t, err, tokens.ErrConflict)
			addTokens(t, n.keys.Tokens(), "later")
			n.stop(t)

			_, err = Leave(n.dir, engine.Options{})
			must(t, err)
			must(t, listsTokens(fileOfTokens(t, n.dir), "good", "later"))
		})
	}
}

func TestDamagedFileOfTokensFoundsNoCluster(t *testing.T) {
	o, dir := named(t), storeWithTokens(t)
	path := filepath.Join(dir, "TOKENS")
	must(t, os.Truncate(path, 40))
	_, err := found(t, o, dir)
	refused(t, err, path+" is damaged")
	plan := Plan{Peers: []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"}, Path: filepath.Join(t.TempDir(), "cluster.json")}
	_, err = Prepare(t.Context(), dir, engine.Options{}, plan)
	refused(t, err, path+" is damaged")

	must(t, os.Remove(path))
	_, err = found(t, o, dir)
	must(t, err)
}

func TestTokensAreRefusedWhileTheJournalIsInTheFirstFormat(t *testing.T) {
	servers := ownServers(t, nil)
	o := Options{URLs: servers.URLs(), Name: "sample"}
	restoreFirstFormat(t, o)
	older := connect(t, o)
	s, _, err := older.findStream(t.Context(), o.Name)
	must(t, err)
	older.every(journal.NoteInterval, func(context.Context) { s.Broadcast([]byte(`{"id":1,"name":"older"}`)) })

	n := join(t, o, t.TempDir())
	_, err = n.keys.Tokens().Add(t.Context(), tokenNamed("early"))
	wantErr(t, err, journal.ErrNotUpgraded)
	wantErr(t, n.keys.Tokens().Remove(t.Context(), "early"), tokens.ErrUnknown)
	n.hasTokens(t)
	n.getsAnswers(t, Answers{Silent: []string{"older"}})
}

// stoppedBucket reaches the bucket of a node that has stopped.
func (n *node) stoppedBucket(t *testing.T, o Options) *node {
	c := connect(t, o)
	return &node{cluster: c, keys: newKeys(c.streamWithID(n.keys.bucket.names.id), "", tokenFile{})}
}

func TestBucketThatLosesItsTokensIsFilledAgainAndRevivesNone(t *testing.T) {
	harms := map[string]func(*testing.T, *node, tokens.Set){
		"deleted": func(t *testing.T, n *node, _ tokens.Set) {
			must(t, n.cluster.js().DeleteStream(t.Context(), n.keys.bucket.names.bucketStream()))
		},
		"without the tokens": func(t *testing.T, n *node, _ tokens.Set) {
			must(t, n.bucketStream(t).Purge(t.Context(), jetstream.WithPurgeSubject(n.keys.bucket.names.tokens())))
		},
		"put back": func(t *testing.T, n *node, earlier tokens.Set) {
			must(t, n.keys.bucket.recreate(t.Context(), bucketState{}))
			must(t, n.keys.bucket.createTokens(t.Context(), earlier))
		},
	}
	for setupName, s := range setups {
		for harmName, harm := range harms {
			t.Run(setupName+", "+harmName, func(t *testing.T) {
				o, dir := named(t), t.TempDir()
				s.found(t, o, dir)
				first, absent := s.join(t, o, dir), s.join(t, o, t.TempDir())
				addTokens(t, first.keys.Tokens(), "good", "leaked")
				absent.hasTokens(t, "good", "leaked")
				earlier, err := fileOfTokens(t, absent.dir).Set()
				must(t, err)
				absent.stop(t)
				must(t, first.keys.Tokens().Remove(t.Context(), "leaked"))
				first.stop(t)
				harm(t, first.stoppedBucket(t, o), earlier)

				first = s.join(t, o, dir)
				must(t, first.lookup("good"))
				addTokens(t, first.keys.Tokens(), "later")
				must(t, first.lookup("good"))
				for _, n := range []*node{first, s.join(t, o, absent.dir), s.join(t, o, t.TempDir())} {
					n.hasTokens(t, "good", "later")
				}
			})
		}
	}
}

// loseBucketBehindAnOldFile leaves a stopped cluster whose bucket is gone, and whose one node has a file
// of tokens from before the removal of "leaked". It returns that file as it should be.
func loseBucketBehindAnOldFile(t *testing.T, o Options, s setup, dir string) (current []byte) {
	s.found(t, o, dir)
	n := s.join(t, o, dir)
	path := filepath.Join(dir, "TOKENS")
	addTokens(t, n.keys.Tokens(), "good", "leaked")
	old, err := os.ReadFile(path)
	must(t, err)
	must(t, n.keys.Tokens().Remove(t.Context(), "leaked"))
	n.stop(t)
	current, err = os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, old, 0o600))
	must(t, connect(t, o).js().DeleteStream(t.Context(), n.keys.bucket.names.bucketStream()))
	return current
}

func TestNodeWithOldTokensRefillsTheKeysWithoutThem(t *testing.T) {
	o, dir := named(t), t.TempDir()
	must(t, coins.Apply(filepath.Join(dir, "coins"), []coins.Change{{Mailbox: alice, To: oldKey}}))
	loseBucketBehindAnOldFile(t, o, setup{hasFolder: true}, dir)

	n := join(t, o, dir)
	if n.lookup("leaked") == nil {
		t.Fatal("a removed token is admitted")
	}
	addTokens(t, n.keys.Tokens(), "anew")
	other := join(t, o, t.TempDir())
	other.hasTokens(t, "anew")
	must(t, other.hasKey(alice, oldKey))
}

func TestNodeWithoutAFolderOrTheTokensTakesTellsAndAdmitsNobody(t *testing.T) {
	o, dir := named(t), t.TempDir()
	current := loseBucketBehindAnOldFile(t, o, setup{}, dir)

	n := setup{}.join(t, o, dir)
	send(t, n.Engine)
	wantErr(t, n.lookup("leaked"), engine.ErrBehind)

	must(t, os.WriteFile(filepath.Join(dir, "TOKENS"), current, 0o600))
	n.hasTokens(t, "good")
	setup{}.join(t, o, t.TempDir()).hasTokens(t, "good")
}

func TestNodeWithoutAFolderRefillsNoBucketThatHadKeys(t *testing.T) {
	o, dir := named(t), t.TempDir()
	setup{}.found(t, o, dir)
	n := setup{}.join(t, o, dir)
	addTokens(t, n.keys.Tokens(), "good")
	n.change(t, bob, nil, oldKey)
	must(t, n.bucketStream(t).Purge(t.Context()))
	refused(t, n.keys.reconcile(t.Context()), "keeps no copy")
}

func TestCopyOfTokensThatMissedAChangeVouchesForNoLaterState(t *testing.T) {
	c := &tokenCopy{file: tokenFile{Copy: tokens.Copy{DataDir: t.TempDir()}}}
	first, missed, last := journal.KeyState{Revision: 1}, journal.KeyState{Revision: 2}, journal.KeyState{Revision: 3}
	c.advance(journal.KeyState{}, first, &tokens.Set{})
	c.advance(missed, last, nil)
	for _, state := range []journal.KeyState{first, missed, last} {
		if _, isReached := c.asOf(state.Generation()); isReached != (state == first) {
			t.Errorf("for %v it says %v", state, isReached)
		}
	}
}

func TestNodeThatCannotSaveItsTokensServesThemAndSavesThemLater(t *testing.T) {
	first, second := twoNodes(t, named(t))
	addTokens(t, first.keys.Tokens(), "good", "leaked")
	second.hasTokens(t, "good", "leaked")
	obstacle := filepath.Join(second.dir, "TOKENS.tmp")
	must(t, os.MkdirAll(filepath.Join(obstacle, "inner"), 0o700))

	must(t, first.keys.Tokens().Remove(t.Context(), "leaked"))
	must(t, listsTokens(second.keys.Tokens(), "good"))
	must(t, listsTokens(fileOfTokens(t, second.dir)))
	send(t, second.Engine)

	must(t, os.RemoveAll(obstacle))
	second.hasTokens(t, "good")
}

func TestDamagedValueOfTokensAdmitsNobodyAndIsReplaced(t *testing.T) {
	first, second := twoNodes(t, named(t))
	addTokens(t, first.keys.Tokens(), "good")
	_, err := first.cluster.js().Publish(t.Context(), first.keys.bucket.names.tokens(), []byte("{"))
	must(t, err)
	second.hasTokens(t)
	addTokens(t, second.keys.Tokens(), "good")
	first.hasTokens(t, "good")
}

func TestFailoverAndLaterChangesFailNoLookup(t *testing.T) {
	nodes := threeNodes(t, named(t))
	addTokens(t, nodes[0].keys.Tokens(), "good")
	active := max(0, slices.IndexFunc(nodes, func(n *node) bool { return n.Stats().Cluster.Active }))
	standby := nodes[(active+1)%3]
	standby.hasTokens(t, "good")

	var isOver atomic.Bool
	var looking sync.WaitGroup
	looking.Go(func() {
		for !isOver.Load() {
			if err := standby.lookup("good"); err != nil && standby.keys.node.HasLease() {
				t.Error(err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
	defer looking.Wait()
	defer isOver.Store(true)
	nodes[active].cluster.Close()
	send(t, standby.Engine)
	addTokens(t, standby.keys.Tokens(), "later")
}
