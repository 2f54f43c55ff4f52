package limit

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/qmail"
)

// MaxBusyDevices is how many devices of a mailbox may go on once it has sent its daily acks.
const MaxBusyDevices = 16

// The counters take 512 KiB.
const ackCounters = 1 << 16

// Acks limits the log that each mailbox's acks add in a day. A nil Acks allows everything.
//
// An ack that is repeated adds nothing, but its result looks the same, so a limit on the number of
// acks would refuse harmless ones. Instead it limits devices, each of which can log only one ack for
// each delivery. A mailbox sends a daily number of acks from any devices, and more only from the
// next MaxBusyDevices that ask.
//
// So that an ack takes no lock, mailboxes share counters by a secret hash. One that shares with a
// busy mailbox is limited to MaxBusyDevices early, but those are all its own.
type Acks struct {
	daily int64
	seed  maphash.Seed
	today atomic.Pointer[ackDay]
}

type ackDay struct {
	ends time.Duration
	sent [ackCounters]atomic.Int64

	mu          sync.Mutex                       // Guards busyDevices.
	busyDevices map[qmail.Mailbox][]qmail.Device // Only of mailboxes whose counter is over the daily number.
}

// NewAcks begins the first day at the monotonic time 0.
func NewAcks(daily int64) *Acks {
	a := &Acks{daily: daily, seed: maphash.MakeSeed()}
	a.beginDay(0)
	return a
}

func (a *Acks) beginDay(now time.Duration) {
	a.today.Store(&ackDay{ends: now + day, busyDevices: map[qmail.Mailbox][]qmail.Device{}})
}

// Allow counts a request with n acks, and reports whether it may go on.
func (a *Acks) Allow(m qmail.Mailbox, device qmail.Device, n int) bool {
	if a == nil {
		return true
	}
	today := a.today.Load()
	counter := &today.sent[maphash.Comparable(a.seed, m)%ackCounters]
	sent := counter.Add(int64(n))
	if sent <= a.daily {
		return true
	}
	return today.admitBusy(m, device)
}

func (d *ackDay) admitBusy(m qmail.Mailbox, device qmail.Device) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	devices := d.busyDevices[m]
	if slices.Contains(devices, device) {
		return true
	}
	if len(devices) == MaxBusyDevices {
		return false
	}
	d.busyDevices[m] = append(devices, device)
	return true
}

// Sweep begins a new day if the last has ended.
func (a *Acks) Sweep(now time.Duration) {
	if a == nil {
		return
	}
	if now >= a.today.Load().ends {
		a.beginDay(now)
	}
}
