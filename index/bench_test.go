package index

import (
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/beacon/beacon/qmail"
)

var (
	benchTells      = flag.Int("tells", 2_000_000, "publications in the benchmarks' index")
	benchMailboxes  = flag.Int("mailboxes", 1_000_000, "mailboxes that they go to")
	benchRecipients = flag.Int("recipients", 1, "recipients of each")
	benchDir        = flag.String("dir", "", "keep the benchmarks' index here, and fill it only once")
)

func someMailbox() qmail.Mailbox {
	return qmail.Mailbox{Serial: qmail.Serial(rand.IntN(*benchMailboxes))}
}

// publish does to the index what n new Tells do.
func publish(b *testing.B, x *Index, n int) {
	var batch Batch
	for i, end := 1, x.Checkpoint().End; i <= n; i++ {
		var guid qmail.GUID
		be.PutUint64(guid[:], rand.Uint64())
		be.PutUint64(guid[8:], rand.Uint64())
		sender := someMailbox()
		for range *benchRecipients {
			m := someMailbox()
			if _, found, err := x.Lookup(m, guid); found || err != nil || x.CountAtMost(m) < 0 {
				b.Fatal(found, err)
			}
			batch.Put(m, guid, sender, Entry{Offset: end, Size: 372, Version: 1, Timestamp: 1_800_000_000 + qmail.Timestamp(end>>20)})
		}
		if end += 384; i%100 == 0 || i == n {
			x.Apply(&batch, Checkpoint{End: end})
			must(b, x.Pace(0))
			batch.Reset()
		}
	}
}

func openFilled(b *testing.B) *Index {
	dir := *benchDir
	if dir == "" {
		dir = b.TempDir()
	}
	x, err := Open(dir, Options{})
	must(b, err)
	b.Cleanup(func() { must(b, x.Close()) })
	if x.Tells() == 0 {
		publish(b, x, *benchTells)
	}
	return x
}

func BenchmarkPublish(b *testing.B) {
	x := openFilled(b)
	for b.Loop() {
		publish(b, x, 100)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(100*b.N), "ns/Tell")
}

func BenchmarkList(b *testing.B) {
	x := openFilled(b)
	var l Listing
	for b.Loop() {
		must(b, x.List(&Query{Mailbox: someMailbox(), Limit: 10}, &l))
	}
	b.ReportMetric(float64(x.DiskBytes())/float64(x.Tells()), "diskB/Tell")
}
