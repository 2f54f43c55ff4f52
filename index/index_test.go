package index

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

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

func TestIndexAgreesWithAListOfTells(t *testing.T) {
	mailboxes := []qmail.Mailbox{{Serial: 1}, {Serial: 2}, {Denomination: -1, Serial: 1<<32 - 1}}
	for seed := range uint64(8) {
		rng, fs := rand.New(rand.NewPCG(seed, 0)), vfs.NewMem()
		x, model := open(t, fs, 20), map[qmail.Mailbox][]modelTell{}
		c := Checkpoint{End: 1}
		for range 600 {
			m, guid := mailboxes[rng.IntN(len(mailboxes))], qmail.GUID{15: byte(rng.IntN(30))}
			tells := slices.DeleteFunc(model[m], func(t modelTell) bool { return t.Offset < c.Horizon })
			wantTells(t, x, m, c.Horizon+Offset(rng.IntN(40)), tells)
			i := slices.IndexFunc(tells, func(t modelTell) bool { return t.guid == guid })
			held, found, err := x.Lookup(m, guid)
			if must(t, err); found != (i >= 0) || found && held.Offset != tells[i].Offset || x.CountAtMost(m) < len(tells) {
				t.Fatalf("seed %d: found %v at %d among at most %d, want entry %d of %v", seed, found, held.Offset, x.CountAtMost(m), i, tells)
			}

			var b Batch
			switch step := rng.IntN(100); {
			case step < 2:
				must(t, x.Close())
				x = open(t, fs, 20)
			case step < 6:
				c.Horizon += Offset(rng.Uint64N(uint64(c.End - c.Horizon)))
			case step < 50 && found:
				device, acked := qmail.Device(rng.IntN(4)*85), step < 40
				b.SetAck(m, held.Offset, device, acked)
				if tells[i].acked.Add(device); !acked {
					tells[i].acked[device/64] &^= 1 << (device % 64)
				}
			default:
				if found {
					b.Remove(m, held.Offset)
					tells = slices.Delete(tells, i, i+1)
				}
				entry := Entry{c.End, rng.Uint32(), qmail.Version(rng.Uint32()), qmail.Timestamp(rng.Uint32())}
				b.Put(m, guid, m, entry)
				tells = append(tells, modelTell{Entry: entry, guid: guid})
			}
			c.End++
			x.Apply(&b, c)
			must(t, x.Pace(0))
			model[m] = tells
		}
		must(t, x.Close())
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

// fill puts Tells at offsets 1 to n, spread over the given number of mailboxes.
func fill(t testing.TB, x *Index, n, mailboxes int) {
	var b Batch
	for i := 1; i <= n; i++ {
		m, guid := tellAt(i, mailboxes)
		b.Put(m, guid, m, Entry{Offset: Offset(i), Size: 372, Version: 1})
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

func TestSweepRemovesExpiredKeysAndNoOthers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const tells, expired = sweepSliceKeys + 20_000, 100_000
		x := open(t, vfs.NewMem(), 1<<16)
		defer x.Close()
		fill(t, x, tells, 1000)
		synctest.Wait()
		x.Apply(&Batch{}, Checkpoint{End: tells + 2, Horizon: expired + 1})
		synctest.Wait()

		it, err := x.db.NewIter(&pebble.IterOptions{LowerBound: []byte{guidSpace}})
		must(t, err)
		defer it.Close()
		keys := 0
		for it.First(); it.Valid(); it.Next() {
			if at, _ := offsetOf(it.Key(), it.Value()); at <= expired {
				t.Fatalf("key %x of the expired Tell %d is still there", it.Key(), at)
			}
			keys++
		}
		if keys != 2*(tells-expired) {
			t.Fatalf("%d keys are left, want %d", keys, 2*(tells-expired))
		}
	})
}

func TestFilterIsLoadedAfterARestartAndSparesMostLookups(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const tells = 20_000
		fs := vfs.NewMem()
		x := open(t, fs, 1<<16)
		fill(t, x, tells, 1000)
		must(t, x.Close())
		x = open(t, fs, 1<<16)
		defer x.Close()
		synctest.Wait()
		falsePositives := 0
		for i := 1; i <= 2*tells; i++ {
			m, guid := tellAt(i, 1000)
			if maybe := x.filters.mayHold(name{boxOf(m), guid}.hash()); i <= tells && !maybe {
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

func TestCrashKeepsWholeRunsWithTheirCheckpoint(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		fs := vfs.NewCrashableMem()
		x := open(t, fs, 200)
		defer x.Close()
		fill(t, x, 500, 1)
		synctest.Wait()
		after := open(t, fs.CrashClone(vfs.CrashCloneCfg{}), 200)
		defer after.Close()
		tells := 0
		must(t, after.Scan(qmail.Mailbox{}, 0, func(Entry, Devices) bool { tells++; return true }))
		if end := after.Checkpoint().End; tells != 400 || end != 401 {
			t.Fatalf("%d Tells up to offset %d, want the 400 of two runs", tells, end)
		}
	})
}

// inBubble runs a test on a fake clock. Pebble's table writer pools channels, which must not cross
// a bubble's wall, and two collections empty every pool.
func inBubble(t *testing.T, test func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}
