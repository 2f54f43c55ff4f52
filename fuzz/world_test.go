package fuzz

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
)

const (
	dataDir = "/srv/data"
	raida   = qmail.RAIDA(11)
	year    = 365 * 24 * time.Hour
)

var (
	alice = qmail.Mailbox{Serial: 1}
	bob   = qmail.Mailbox{Serial: 2}
	carol = qmail.Mailbox{Denomination: -8, Serial: 2}
	dave  = qmail.Mailbox{Denomination: 6, Serial: 1<<26 - 1}

	mailboxes = []qmail.Mailbox{alice, bob, carol, dave}
	devices   = []qmail.Device{0, 7, 255}
)

// clock moves only when a test moves it.
type clock struct{ wall, monotonic atomic.Int64 }

func newClock() *clock {
	c := &clock{}
	c.jump(60 * year)
	return c
}

func (c *clock) Wall() time.Time          { return time.UnixMilli(c.wall.Load()) }
func (c *clock) Monotonic() time.Duration { return time.Duration(c.monotonic.Load()) }
func (c *clock) jump(d time.Duration)     { c.wall.Add(d.Milliseconds()) }

func (c *clock) pass(d time.Duration) {
	c.jump(d)
	c.monotonic.Add(int64(d))
}

// journal collects lines from any goroutine.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(b []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(b)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func guid(n int) (g qmail.GUID) {
	binary.BigEndian.PutUint32(g[:], uint32(n))
	return g
}

func guidNumber(g qmail.GUID) int { return int(binary.BigEndian.Uint32(g[:])) }

// withFiles gives a sample record a manifest of that many files, or none at all.
func withFiles(r qmail.Record, files int) qmail.Record {
	r = append(r[:len(r)-r.ManifestLength()], bytes.Repeat(r[30:46], files)...)
	clear(r[51:56])
	if files > 0 {
		r[51], r[52], r[53] = 1, byte(files), qmail.FileEntrySize
		binary.BigEndian.PutUint16(r[54:], uint16(files*qmail.FileEntrySize))
	}
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inBubble runs a test in which synctest.Wait lets the engine's goroutines come to rest. Pooled
// decoders hold channels, which must not cross a bubble's wall, and two collections empty a pool.
func inBubble(t *testing.T, test func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	bubble.Test(t, test)
}
