package cluster

import (
	"bytes"
	"encoding/binary"
	"flag"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

var (
	megabytes = flag.Uint64("megabytes", 3000, "the size of the log for the restarts")
	tellFiles = flag.Int("files", 200, "the files that each of its Tells names; 2 is usual, and takes far longer to fill")
)

const filledMailboxes = 100_000

// TestRestartWithALargeJournal asserts only that each program comes back, and logs how long that takes.
func TestRestartWithALargeJournal(t *testing.T) {
	s := newSite(t, "--min-free-disk", "0")
	first, second := s.machines[0], s.machines[1]
	timed := func(what string, do func()) {
		start := time.Now()
		do()
		t.Logf("%6.1f s  %s", time.Since(start).Seconds(), what)
	}
	var tells int
	timed("fill a single beacon", func() { tells = fill(t, first.node.data, engine.Offset(*megabytes*1e6)) })
	timed("beacon cluster init", func() { s.run(beacon(), "cluster", "init", "--data", first.node.data) })
	first.node.start()
	status := s.awaitWell(1)
	t.Logf("the journal has %.2f GB in %d entries, with %d Tells", float64(status.Bytes)/1e9, status.Entries, tells)

	restart := func(p *program, what string, signal syscall.Signal, alter func()) {
		p.end(signal)
		alter()
		timed(what, func() { p.start(); p.awaitWell() })
	}
	node, nats := second.node, s.choose(natsLeader, status, rand.New(rand.NewPCG(0, 0))).nats
	restart(node, "a node joins empty", syscall.SIGKILL, func() {})
	restart(node, "a node starts after a stop", syscall.SIGTERM, node.evict)
	restart(node, "a node starts after a kill", syscall.SIGKILL, node.evict)
	restart(nats, "a NATS server starts after a kill", syscall.SIGKILL, nats.evict)
	s.awaitWell(2)
	restart(nats, "a NATS server starts after a stop", syscall.SIGTERM, nats.evict)
	s.awaitWell(2)

	all := []*program{first.node, second.node, first.nats, second.nats, s.machines[2].nats}
	heal := kill(all...)
	each(all, (*program).evict)
	timed("both nodes are ready after a kill of everything", func() { heal(); first.node.awaitWell(); second.node.awaitWell() })
	s.awaitWell(2)

	heal = wipe(nats)
	timed("an empty NATS server is current", func() {
		heal()
		s.await("its copy", func() bool { return nats.size() >= int64(status.Bytes) })
		s.awaitWell(2)
	})
}

// fill publishes Tells until the log reaches an offset, and returns how many.
func fill(t *testing.T, dir string, end engine.Offset) (tells int) {
	e, err := engine.Open(t.Context(), dir, engine.Options{RAIDA: new(raida)})
	must(t, err)
	var done sync.WaitGroup
	writes := make([]engine.Write, 1000)
	for i := range writes {
		writes[i].Publication = engine.Publication{Record: sampleRecord(), To: make([]qmail.Mailbox, 1)}
		writes[i].Done = func(*engine.Write) { done.Done() }
	}
	for e.Stats().End < end {
		done.Add(len(writes))
		for i := range writes {
			p := &writes[i].Publication
			binary.BigEndian.PutUint64(p.Record, rand.Uint64()) // A record begins with its GUID.
			varyFiles(p.Record)
			p.To[0].Serial = 1 + rand.N(qmail.Serial(filledMailboxes))
			must(t, e.Submit(&writes[i]))
		}
		e.Lead()
		done.Wait()
		for i := range writes {
			must(t, writes[i].Err)
			if writes[i].Outcomes[0] == engine.Delivered {
				tells++
			}
		}
	}
	must(t, e.Close())
	return tells
}

func sampleRecord() qmail.Record {
	const atFileCount, atManifestLength = 52, 54
	r := qmail.SampleRecord(qmail.GUID{}, qmail.Mailbox{Serial: 1}, 0)
	manifest := bytes.Repeat(r[len(r)-qmail.FileEntrySize:], *tellFiles)
	r = append(r[:len(r)-r.ManifestLength()], manifest...)
	r[atFileCount] = byte(*tellFiles)
	binary.BigEndian.PutUint16(r[atManifestLength:], uint16(len(manifest)))
	return r
}

// varyFiles makes the second half of each file entry random, as in [qmail.SampleRecord].
// The journal is compressed, so equal entries would leave it nearly empty.
func varyFiles(r qmail.Record) {
	manifest := r[len(r)-r.ManifestLength():]
	for entry := range slices.Chunk(manifest, qmail.FileEntrySize) {
		binary.BigEndian.PutUint64(entry[qmail.FileEntrySize/2:], rand.Uint64())
	}
}

// files passes over those that go away meanwhile.
func (p *program) files(visit func(path string, size int64)) {
	_ = filepath.Walk(p.data, func(path string, info fs.FileInfo, _ error) error {
		if info != nil && info.Mode().IsRegular() {
			visit(path, info.Size())
		}
		return nil
	})
}

func (p *program) size() (total int64) {
	p.files(func(_ string, size int64) { total += size })
	return total
}

// evict takes the program's files out of the page cache, as a reboot would.
func (p *program) evict() {
	p.files(func(path string, _ int64) {
		f, err := os.Open(path)
		must(p.site.t, err)
		defer f.Close()
		must(p.site.t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	})
}
