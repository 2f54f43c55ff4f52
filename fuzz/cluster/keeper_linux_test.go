package cluster

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// keeper is an operator who adds mailboxes, gives them new keys and removes some, on all nodes at once.
type keeper struct {
	site   *site
	desks  map[*machine]*desk
	stop   func()
	issued atomic.Int64 // How many mailboxes have been begun.

	mu             sync.Mutex // It guards the keys, whose mailboxes are changed no more.
	valid, revoked []coins.Key
}

// desk is the keeper's place at one machine.
type desk struct {
	inUse     sync.Mutex // A verb on a stopped node would take the lock of its store.
	mailboxes atomic.Int64
}

func newKeeper(s *site) *keeper {
	k := &keeper{site: s, desks: map[*machine]*desk{}}
	for _, m := range s.machines {
		k.desks[m] = new(desk)
	}
	return k
}

func (k *keeper) start() {
	ctx, cancel := context.WithCancel(k.site.t.Context())
	var working sync.WaitGroup
	k.stop = func() { cancel(); working.Wait() }
	k.site.t.Cleanup(k.stop)
	for m, desk := range k.desks {
		working.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
				if !desk.inUse.TryLock() {
					continue
				}
				err := k.runMailbox(m, userCount+k.issued.Add(1))
				desk.inUse.Unlock()
				if err != nil {
					k.site.t.Error(err)
					return
				}
				desk.mailboxes.Add(1)
			}
		})
	}
}

// avoid keeps the keeper from a machine until resume is called.
func (k *keeper) avoid(m *machine) (resume func()) {
	k.desks[m].inUse.Lock()
	return k.desks[m].inUse.Unlock
}

// runMailbox adds a mailbox and gives it a new key. Every other one is then removed.
func (k *keeper) runMailbox(m *machine, serial int64) error {
	address := fmt.Sprintf("0:%d", serial)
	var keys []coins.Key
	for _, verb := range []string{"add", "rekey"} {
		dir := k.site.path(fmt.Sprintf("keeper/%d-%s", serial, verb))
		if err := k.run(m, verb, address, "--keys", dir); err != nil {
			return err
		}
		key, err := coins.ReadKey(filepath.Join(dir, fmt.Sprintf("000600%08X.key", serial)))
		if err != nil {
			return err
		}
		keys = append(keys, key)
	}
	revoked := 1
	if serial%2 == 0 {
		revoked = 2
		if err := k.run(m, "remove", address); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.revoked = append(k.revoked, keys[:revoked]...)
	k.valid = append(k.valid, keys[revoked:]...)
	return nil
}

// run repeats a verb that fails, as its message asks.
func (k *keeper) run(m *machine, args ...string) error {
	args = append([]string{"mailbox"}, append(args, "--data", m.node.data)...)
	for start := time.Now(); time.Since(start) < waitLimit; time.Sleep(time.Second) {
		out, err := exec.Command(m.node.binary(), args...).CombinedOutput()
		if err == nil {
			return nil
		}
		k.site.t.Logf("    %q failed, and is repeated: %s", args, out)
	}
	return fmt.Errorf("%q failed for %v", args, waitLimit)
}

// awaitChangesOn waits for more than could have been under way.
func (k *keeper) awaitChangesOn(machines []*machine) {
	k.site.t.Helper()
	before := map[*machine]int64{}
	for _, m := range machines {
		before[m] = k.desks[m].mailboxes.Load()
	}
	for _, m := range machines {
		k.site.await("keys to be changed on "+m.node.name, func() bool { return k.desks[m].mailboxes.Load() > before[m]+1 })
	}
}

// check waits until each node takes every valid key, and refuses every other.
func (k *keeper) check() {
	k.site.t.Helper()
	k.mu.Lock()
	valid, revoked := k.valid, k.revoked
	k.mu.Unlock()
	for _, m := range k.site.machines {
		for _, key := range valid {
			k.site.await(fmt.Sprintf("%s to take the key of %v", m.node.name, key.Mailbox), func() bool { return k.try(m, key) == nil })
		}
		for _, key := range revoked {
			k.site.await(fmt.Sprintf("%s to refuse an old key of %v", m.node.name, key.Mailbox), func() bool {
				refusal, isAnswer := errors.AsType[*client.StatusError](k.try(m, key))
				return isAnswer && refusal.Status != wire.StatusInternal
			})
		}
	}
}

func (k *keeper) try(m *machine, key coins.Key) error {
	to, err := client.New(key, client.Server{RAIDA: raida, Address: m.address + ":50011"}, client.Options{Timeout: giveUp})
	must(k.site.t, err)
	defer to.Close()
	_, err = to.Wait(k.site.t.Context(), 0, wire.Wait{NoPark: true})
	return err
}
