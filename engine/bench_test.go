package engine_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func randomMailbox(among int) qmail.Mailbox {
	return qmail.Mailbox{Serial: qmail.Serial(rand.IntN(among))}
}

// renew makes a write into a new Tell, without the cost of a new record.
func renew(w *engine.Write, mailboxes int) {
	binary.BigEndian.PutUint64(w.Publication.Record, rand.Uint64())
	binary.BigEndian.PutUint64(w.Publication.Record[8:], rand.Uint64())
	w.Publication.To[0] = randomMailbox(mailboxes)
}

func load(b *Beacon, tells, mailboxes int) {
	writes := make([]*engine.Write, 1000)
	for i := range writes {
		writes[i] = TellTo(Bob, NewRecord(Alice))
	}
	for chunk := range slices.Chunk(make([]struct{}, tells), len(writes)) {
		for _, w := range writes {
			renew(w, mailboxes)
		}
		b.Together(writes[:len(chunk)]...)
	}
}

// BenchmarkPublish reports, beside the time, how many Tells share each sync.
func BenchmarkPublish(b *testing.B) {
	for _, publishers := range []int{1, 256} {
		b.Run(fmt.Sprint("publishers=", publishers), func(b *testing.B) {
			e := OpenIn(b, b.TempDir(), engine.Options{})
			var sent atomic.Int64
			var group sync.WaitGroup
			b.ResetTimer()
			for range publishers {
				group.Go(func() {
					for w := TellTo(Bob, NewRecord(Alice)); sent.Add(1) <= int64(b.N); {
						renew(w, 1_000_000)
						if _, err := e.Publish(w.Publication); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			group.Wait()
			b.ReportMetric(float64(b.N)/float64(e.Stats().Commits), "tells/sync")
		})
	}
}

// BenchmarkLoad publishes in batches so large that the index is the cost.
func BenchmarkLoad(b *testing.B) {
	e := OpenIn(b, b.TempDir(), engine.Options{})
	b.ResetTimer()
	load(e, b.N, 1_000_000)
}

func BenchmarkScanMailbox(b *testing.B) {
	for _, tells := range []int{300_000, 2_000_000} {
		b.Run(fmt.Sprint("tells=", tells), func(b *testing.B) {
			const mailboxes = 1_000_000
			e := OpenIn(b, b.TempDir(), engine.Options{})
			load(e, tells, mailboxes)
			var p engine.Page
			for b.Loop() {
				if err := e.Read(engine.Query{Mailbox: randomMailbox(mailboxes)}, &p); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkFlood times the clean-up of one Tell to each of 100,000 mailboxes, among a million of other senders.
func BenchmarkFlood(b *testing.B) {
	const victims, others = 100_000, 1_000_000
	e := OpenIn(b, b.TempDir(), engine.Options{})
	load(e, others, 2*victims)
	flood := make([]*engine.Write, victims)
	for i := range flood {
		flood[i] = TellTo(victim(i), NewRecord(Carol))
	}
	for batch := range slices.Chunk(flood, 1000) {
		e.Together(batch...)
	}
	timed := func(unit string, call func() (tells int)) {
		began := time.Now()
		Equal(b, "the Tells", call(), victims)
		b.ReportMetric(time.Since(began).Seconds(), unit)
	}
	for b.Loop() {
		p := engine.Purge{AllMailboxes: true, Sender: &Carol, Preview: true}
		timed("s/purge-preview", func() int { return e.MustPurge(p).Tells })
		p.Preview = false
		timed("s/purge", func() int { return e.MustPurge(p).Tells })
		u := engine.Unpurge{AllMailboxes: true, Sender: &Carol, Preview: true}
		timed("s/unpurge-preview", func() int { return e.MustUnpurge(u).Tells })
		u.Preview = false
		timed("s/unpurge", func() int { return e.MustUnpurge(u).Tells })
	}
}
