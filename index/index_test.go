package index

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, fs vfs.FS, runSize int) *Index {
	t.Helper()
	x, err := Open("index", Options{FS: fs, CacheSize: 1 << 20, MaxOpenFiles: 32, RunSize: runSize})
	must(t, err)
	return x
}

type modelTell struct {
	Entry
	acked Devices
	guid  qmail.GUID
}

// trial is an index beside a plain list of each mailbox's Tells.
type trial struct {
	*testing.T
	rng   *rand.Rand
	opts  Options
	guids int
	x     *Index
	model map[qmail.Mailbox][]modelTell
	c     Checkpoint
}

var trialMailboxes = []qmail.Mailbox{{Serial: 1}, {Serial: 2}, {Denomination: -1, Serial: 1<<32 - 1}}

func TestIndexAgreesWithAListOfTells(t *testing.T) {
	for seed, size := range []struct{ run, cache, guids, steps int }{
		{4, 1 << 20, 30, 300}, {20, 1 << 20, 30, 1000}, {20, 1, 40, 300}, {64, 64 << 10, 100, 700}, {512, 1 << 20, 400, 1500},
	} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			r := trial{T: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)), guids: size.guids, model: map[qmail.Mailbox][]modelTell{}, c: Checkpoint{End: 1}}
			r.opts = Options{FS: vfs.NewMem(), RunSize: size.run, CacheSize: int64(size.cache)}
			r.open()
			for range size.steps {
				r.step()
			}
			r.wantSnapshot()
			must(t, r.x.Close())
		})
	}
}

func (r *trial) open() {
	var err error
	r.x, err = Open("index", r.opts)
	must(r, err)
}

func (r *trial) live(m qmail.Mailbox) []modelTell {
	return slices.DeleteFunc(slices.Clone(r.model[m]), func(t modelTell) bool { return t.Offset < r.c.Horizon })
}

func (r *trial) someOffset() Offset {
	return r.c.Horizon + Offset(r.rng.Uint64N(uint64(r.c.End-r.c.Horizon+1)))
}

func (r *trial) step() {
	n := r.rng.IntN(r.guids)
	m, guid := trialMailboxes[r.rng.IntN(5)%3], qmail.GUID{0: byte(n % 3), 14: byte(n >> 8), 15: byte(n)}
	tells := r.live(m)
	wantTells(r.T, r.x, m, r.someOffset(), tells)
	r.wantListing(m, tells)
	i := slices.IndexFunc(tells, func(t modelTell) bool { return t.guid == guid })
	held, acked, found, err := r.x.LookupAcks(m, guid)
	if must(r, err); found != (i >= 0) || found && (held != Holding{tells[i].Offset, tells[i].Size, tells[i].Version, m} || acked != tells[i].acked) {
		r.Fatalf("found %v as %v, want entry %d of %v", found, held, i, tells)
	}
	if r.x.CountAtMost(m) < len(tells) {
		r.Fatalf("%d Tells are at most %d", len(tells), r.x.CountAtMost(m))
	}

	if all := len(r.live(trialMailboxes[0])) + len(r.live(trialMailboxes[1])) + len(r.live(trialMailboxes[2])); r.x.Tells() != int64(all) {
		r.Fatalf("the census has %d Tells, want %d", r.x.Tells(), all)
	}

	var b Batch
	switch step := r.rng.IntN(100); {
	case r.rng.IntN(5*r.guids) == 0:
		r.wantSnapshot()
		must(r, r.x.Close())
		r.open()
	case r.rng.IntN(3*r.guids) == 0:
		r.c.Horizon = r.someOffset()
	case step < 8 && found:
		b.Purge(m, guid, held.Offset)
		tells = slices.Delete(tells, i, i+1)
	case step < 10: // A device catches up.
		for j := range tells[:r.rng.IntN(len(tells)+1)] {
			b.SetAck(m, tells[j].Offset, 85, true)
			tells[j].acked.Add(85)
		}
	case step < 50 && found:
		device, acked := r.someDevice(), step < 40
		b.SetAck(m, held.Offset, device, acked)
		if tells[i].acked.Add(device); !acked {
			tells[i].acked[device/64] &^= 1 << (device % 64)
		}
	default:
		if found {
			b.Remove(m, held.Offset)
			tells = slices.Delete(tells, i, i+1)
		}
		entry := Entry{r.c.End, r.rng.Uint32(), qmail.Version(r.rng.Uint32() >> r.rng.IntN(2) >> (31 * r.rng.IntN(2))), qmail.Timestamp(r.c.End/4) + qmail.Timestamp(r.rng.IntN(9)), senderIDOf(m)}
		if step > 97 {
			entry.Timestamp = qmail.Timestamp(-r.rng.IntN(2))
		}
		b.Put(m, guid, m, entry)
		tells = append(tells, modelTell{Entry: entry, guid: guid})
	}
	r.c.End++
	r.x.Apply(&b, r.c)
	must(r, r.x.Pace(0))
	r.model[m] = tells
}

func (r *trial) someDevice() qmail.Device { return []qmail.Device{0, 1, 85, 255}[r.rng.IntN(4)] }

func (r *trial) wantListing(m qmail.Mailbox, tells []modelTell) {
	q := Query{Mailbox: m, From: r.c.Horizon, Device: r.someDevice(), HideAcked: r.rng.IntN(3) == 0, Limit: []int{0, 1, 7, 1000}[r.rng.IntN(4)]}
	if q.ByTimestamp = r.rng.IntN(3) == 0; q.ByTimestamp {
		q.Since = qmail.Timestamp(r.someOffset() / 4)
	} else if r.rng.IntN(2) == 0 {
		q.From = max(r.someOffset(), r.someOffset())
	}
	for at := r.someOffset(); r.rng.IntN(3) == 0; at += 20 {
		q.Skip = append(q.Skip, log.Span{From: at, To: at + 1 + Offset(r.rng.IntN(10))})
	}
	var got, want Listing
	for _, t := range tells {
		skipped := slices.ContainsFunc(q.Skip, func(s log.Span) bool { return s.From <= t.Offset && t.Offset < s.To })
		if acked := t.acked.Has(q.Device); t.Offset >= q.From && t.Timestamp >= q.Since && !skipped && (!acked || !q.HideAcked) {
			want.Matches, want.Total, want.Newest = append(want.Matches, Match{t.Entry, acked}), want.Total+1, t.Offset
			if !acked {
				want.Unacked++
			}
		}
	}
	if q.ByTimestamp {
		slices.SortStableFunc(want.Matches, func(a, b Match) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	}
	want.Matches = want.Matches[:min(q.Limit, want.Total)]
	must(r, r.x.List(&q, &got))
	if !slices.Equal(got.Matches, want.Matches) || got.Total != want.Total || got.Unacked != want.Unacked || !q.HideAcked && got.Newest != want.Newest {
		r.Fatalf("%+v lists\n%+v, want\n%+v", q, got, want)
	}
}

// wantSnapshot compares the index with one that was given the model at once, but for one ack.
func (r *trial) wantSnapshot() {
	other := open(r, vfs.NewMem(), 0)
	defer other.Close()
	var b Batch
	var want, got []string
	var wantDiffs, gotDiffs []Offset
	for _, m := range trialMailboxes {
		tells := r.live(m)
		for _, t := range tells {
			b.Put(m, t.guid, m, t.Entry)
			for d := range t.acked.All() {
				b.SetAck(m, t.Offset, d, true)
			}
		}
		if len(tells) > 0 {
			want, wantDiffs = append(want, fmt.Sprint(m, len(tells))), append(wantDiffs, tells[len(tells)/2].Offset)
			b.SetAck(m, tells[len(tells)/2].Offset, 9, true)
		}
	}
	other.Apply(&b, r.c)
	ours, err := r.x.Snapshot()
	must(r, err)
	defer ours.Close()
	theirs, err := other.Snapshot()
	must(r, err)
	defer theirs.Close()
	must(r, ours.Mailboxes(func(m qmail.Mailbox, tells int) bool { got = append(got, fmt.Sprint(m, tells)); return true }))
	must(r, ours.Diff(theirs, func(_ qmail.Mailbox, at Offset) { gotDiffs = append(gotDiffs, at) }))
	if !slices.Equal(got, want) || !slices.Equal(gotDiffs, wantDiffs) {
		r.Fatalf("a snapshot has %v and differs at %v, want %v and %v", got, gotDiffs, want, wantDiffs)
	}
}

func wantTells(t *testing.T, x *Index, m qmail.Mailbox, from Offset, all []modelTell) {
	t.Helper()
	var got, want []modelTell
	must(t, x.Scan(m, from, func(e Entry, acked Devices) bool {
		got = append(got, modelTell{Entry: e, acked: acked})
		return true
	}))
	for _, tell := range all {
		if tell.Offset >= from {
			want = append(want, modelTell{Entry: tell.Entry, acked: tell.acked})
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%v from %d holds %v, want %v", m, from, got, want)
	}
}

func TestTellsPutInAnyOrderAreListedByOffset(t *testing.T) {
	x := open(t, vfs.NewMem(), 16)
	defer x.Close()
	want := make([]modelTell, 100)
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(len(want)) {
		var b Batch
		want[i].Offset = Offset(i)
		want[i].acked.Add(qmail.Device(i))
		b.Put(qmail.Mailbox{}, qmail.GUID{byte(i)}, qmail.Mailbox{}, want[i].Entry)
		b.SetAck(qmail.Mailbox{}, Offset(i), qmail.Device(i), true)
		x.Apply(&b, Checkpoint{End: 100})
	}
	wantTells(t, x, qmail.Mailbox{}, 0, want)
}

// fill puts Tells at offsets 1 to n, spread over the given number of mailboxes.
func fill(t testing.TB, x *Index, n, mailboxes int) {
	var b Batch
	for i := 1; i <= n; i++ {
		m, guid := tellAt(i, mailboxes)
		b.Put(m, guid, m, Entry{Offset: Offset(i), Size: 372, Version: 1, Timestamp: qmail.Timestamp(i)})
		if i%100 == 0 || i == n {
			x.Apply(&b, Checkpoint{End: Offset(i + 1)})
			must(t, x.Pace(0))
			b.Reset()
		}
	}
}

func tellAt(i, mailboxes int) (m qmail.Mailbox, guid qmail.GUID) {
	be.PutUint64(guid[:], spread(uint64(i)))
	be.PutUint64(guid[8:], spread(^uint64(i)))
	return qmail.Mailbox{Serial: qmail.Serial(scale(spread(uint64(i)), mailboxes))}, guid
}

func TestReadOfADeepMailboxTakesOnlyTheChunksThatItLists(t *testing.T) {
	const tells = 50_000
	fs := vfs.NewMem()
	x := open(t, fs, 0)
	fill(t, x, tells, 1)
	must(t, x.Close())
	x = open(t, fs, 0)
	defer x.Close()
	for name, c := range map[string]struct {
		Query
		total, chunks int
	}{
		"a count":                {Query{}, tells, 0},
		"a count from a horizon": {Query{From: 1001}, tells - 1000, 1},
		"a page of one":          {Query{From: 20_001, Limit: 1, HideAcked: true}, tells - 20_000, 1},
		"an empty Ping":          {Query{Since: tells + 1, Limit: 255, ByTimestamp: true}, 0, 0},
		"a full Ping":            {Query{Limit: 255, ByTimestamp: true}, tells, 4},
	} {
		must(t, x.withMailbox(0, 0, func(m *mailbox) error {
			var l Listing
			m.it.ResetStats()
			err := m.list(&c.Query, &l)
			if seeks := m.it.Stats().ForwardSeekCount[0]; l.Total != c.total || seeks > c.chunks {
				t.Errorf("%s counted %d Tells with %d chunks, want %d with %d", name, l.Total, seeks, c.total, c.chunks)
			}
			return err
		}))
	}
}

func TestLookupDoesNotWaitForALongReadOfItsMailbox(t *testing.T) {
	x := open(t, vfs.NewMem(), 0)
	defer x.Close()
	fill(t, x, 1000, 1)
	must(t, x.List(&Query{}, &Listing{})) // Now it is cached.
	m, guid := tellAt(7, 1)
	must(t, x.withMailbox(boxOf(m), 0, func(*mailbox) error {
		found := make(chan bool, 1)
		go func() {
			_, ok, _ := x.Lookup(m, guid)
			found <- ok
		}()
		select {
		case ok := <-found:
			if !ok {
				t.Error("the Tell was not found")
			}
		case <-time.After(20 * time.Second):
			t.Error("the look-up waits for the read")
		}
		return nil
	}))
}

func TestCacheOfMailboxesStaysWithinItsSize(t *testing.T) {
	const mailboxes = 1000
	x := open(t, vfs.NewMem(), 0)
	defer x.Close()
	fill(t, x, 50*mailboxes, mailboxes)
	for i := range mailboxes {
		must(t, x.List(&Query{Mailbox: qmail.Mailbox{Serial: qmail.Serial(i)}}, &Listing{}))
	}
	bytes := 0
	for _, m := range x.cache.byBox {
		bytes += m.bytes()
	}
	if size := int(x.opts.CacheSize / 4); bytes > size || bytes < size/2 {
		t.Fatalf("a cache of %d bytes holds %d", size, bytes)
	}
}

func TestSweepRemovesExpiredTellsAndNoOthers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const tells, expired = 160_000, 100_000 // Two slices of GUIDs.
		x := open(t, vfs.NewMem(), 1<<16)
		defer x.Close()
		fill(t, x, tells, 100)
		synctest.Wait()
		x.Apply(&Batch{}, Checkpoint{End: tells + 2, Horizon: expired + 1})
		synctest.Wait()

		if off := x.Tells() - (tells - expired); max(off, -off) > tells/2000 {
			t.Errorf("the census is off by %d", off)
		}
		s, err := x.Snapshot()
		must(t, err)
		defer s.Close()
		s.Checkpoint.Horizon = 0
		guids := 0
		for s.keys.SeekGE([]byte{guidSpace}); s.keys.Key()[0] == guidSpace; s.keys.Next() {
			guids++
		}
		if _, left, err := s.Count(); err != nil || left != tells-expired || guids != tells-expired {
			t.Fatalf("%d Tells and %d GUIDs are left, want %d: %v", left, guids, tells-expired, err)
		}
	})
}

func TestReadersMissNothingDuringASweep(t *testing.T) {
	const kept, steps = 40, 800
	x := open(t, vfs.NewMem(), 16)
	defer x.Close()
	var readers sync.WaitGroup
	var done atomic.Bool
	defer readers.Wait()
	defer done.Store(true)
	for i := 1; i <= steps; i++ { // Each step retries the oldest Tell, so their number stays.
		var b Batch
		b.Remove(qmail.Mailbox{}, Offset(max(i-kept, 0)))
		b.Put(qmail.Mailbox{}, qmail.GUID{byte(i % kept)}, qmail.Mailbox{}, Entry{Offset: Offset(i)})
		x.Apply(&b, Checkpoint{End: Offset(i + 1), Horizon: Offset(max(i-kept, 0))})
		must(t, x.Pace(0))
		for n := 0; i == kept && n < 2; n++ {
			readers.Go(func() {
				for l := new(Listing); !done.Load(); runtime.Gosched() {
					if err := x.List(&Query{Limit: 2 * kept}, l); err != nil || l.Total != kept || len(l.Matches) != kept {
						t.Errorf("a reader counted %d and listed %d of %d Tells: %v", l.Total, len(l.Matches), kept, err)
						return
					}
				}
			})
		}
	}
}

func TestFilterIsLoadedAfterARestartAndSparesMostLookups(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const tells = loadStepKeys + 5000
		fs := vfs.NewMem()
		x := open(t, fs, 1<<16)
		fill(t, x, tells, 1000)
		must(t, x.Close())
		x = open(t, fs, 1<<16)
		defer x.Close()
		synctest.Wait()
		falsePositives := 0
		for i := 1; i <= 2*tells; i++ {
			_, guid := tellAt(i, 1000)
			if maybe := x.filters.mayHold(guid); i <= tells && !maybe {
				t.Fatalf("the filter denies Tell %d", i)
			} else if i > tells && maybe {
				falsePositives++
			}
		}
		if falsePositives > tells/100 {
			t.Fatalf("%d false positives in %d", falsePositives, tells)
		}
	})
}

func TestLookupIsRightWhileTheFilterLoads(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		x := open(t, vfs.NewMem(), 1)
		defer x.Close()
		x.filters.loading = true
		m, guid := tellAt(1, 1)
		for _, want := range []bool{false, true} {
			if _, found, err := x.Lookup(m, guid); err != nil || found != want {
				t.Fatalf("found is %t, want %t: %v", found, want, err)
			}
			fill(t, x, 1, 1)
			synctest.Wait()
		}
	})
}

func TestCrashKeepsWholeRunsWithTheirCheckpoint(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		fs := vfs.NewCrashableMem()
		x := open(t, fs, 200)
		defer x.Close()
		fill(t, x, 500, 1)
		synctest.Wait()
		for _, want := range []int{400, 500} { // Two full runs, and after a while the half too.
			after := open(t, fs.CrashClone(vfs.CrashCloneCfg{}), 200)
			tells := 0
			must(t, after.Scan(qmail.Mailbox{}, 0, func(Entry, Devices) bool { tells++; return true }))
			if end := after.Checkpoint().End; tells != want || end != Offset(want+1) || after.CountAtMost(qmail.Mailbox{}) != want {
				t.Errorf("%d Tells up to offset %d, want %d", tells, end, want)
			}
			must(t, after.Close())
			time.Sleep(2 * maxRunWait)
		}
	})
}

// inBubble runs a test on a fake clock. Pebble's table writer pools channels, which must not cross
// a bubble's wall, and two collections empty every pool.
func inBubble(t *testing.T, test func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	bubble.Test(t, test)
}
