package log

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// traffic makes records like the engine's events.
type traffic struct {
	*rand.Rand
	varied  bool
	millis  uint64
	servers [25][32]byte
	unacked [][]byte
}

func newTraffic(varied bool) *traffic {
	t := &traffic{Rand: rand.New(rand.NewPCG(1, 2)), varied: varied}
	for id := range t.servers { // Its id, and an IPv4 address in IPv6 form with a port.
		s := &t.servers[id]
		s[2], s[20], s[21] = byte(id), 0xff, 0xff
		be.PutUint32(s[22:], t.Uint32())
		be.PutUint16(s[26:], 50000+uint16(id))
	}
	return t
}

func (t *traffic) noise(b []byte, n int) []byte {
	for range n {
		b = append(b, byte(t.Uint32()))
	}
	return b
}

func (t *traffic) mailbox(b []byte) []byte {
	return be.AppendUint32(append(b, 0), t.Uint32N(1_000_000))
}

func (t *traffic) oneOf(usual int, others ...int) int {
	if t.varied && t.IntN(3) == 0 {
		return others[t.IntN(len(others))]
	}
	return usual
}

// next returns a Tell whose entries are half noise. Varied traffic is spread over days, and has
// Tells of many shapes that name servers from a pool, and two acks for each.
func (t *traffic) next() []byte {
	if t.varied {
		t.millis += t.Uint64N(2000)
	} else if t.IntN(50) == 0 {
		t.millis++
	}
	b := binary.AppendUvarint(binary.AppendUvarint([]byte{1}, 2*(1_800_000_000_000+t.millis)), 1<<22+t.millis)
	if n := len(t.unacked); n > 0 && t.IntN(n+100) < 2*n {
		i := t.IntN(n)
		b[0] = 2
		b = append(b, t.unacked[i]...)
		t.unacked[i] = t.unacked[n-1]
		t.unacked = t.unacked[:n-1]
		return b
	}
	recipients, servers, files := t.oneOf(1, 2, 2, 3, 5, 10), t.oneOf(8, 5, 6, 16, 25), t.oneOf(2, 3, 3, 4, 7)
	b = append(b, 0, byte(recipients))
	for range recipients {
		b = append(t.mailbox(b), 1, 0)
	}
	b = t.noise(b, 16)
	for device := 0; t.varied && device < 2; device++ {
		recipient, guid := b[len(b)-23:len(b)-18], b[len(b)-16:]
		ack := slices.Concat(recipient, []byte{byte(device)}, guid)
		t.unacked = append(t.unacked, binary.AppendUvarint(append(ack, 1), 1<<30+t.millis/6))
	}
	b = be.AppendUint32(append(t.mailbox(append(b, 0, 6)), byte(t.oneOf(0, 1, 2))), uint32(1_800_000_000+t.millis/1000))
	b = t.noise(append(b, 0, byte(servers)), 16)
	b = append(b, 0, 0, 0, 0, 2, 1, byte(files), 16, 0, byte(16*files), 0, 0, 0, 0, 0, 0, 0, 0)
	for stripe, id := range t.Perm(len(t.servers))[:servers] {
		b = append(b, byte(stripe))
		if t.varied {
			b = append(b, t.servers[id][1:]...)
		} else {
			b = t.noise(append(b, make([]byte, 15)...), 16)
		}
	}
	for file := range files {
		b = append(b, byte(file), 0, 0, 0)
		if t.varied {
			b = t.noise(be.AppendUint64(b, t.Uint64N(1<<(8+t.IntN(16)))), 4)
		} else {
			b = t.noise(append(b, 0, 0, 0, 0), 8)
		}
	}
	return b
}

type written struct {
	at   Offset
	size int
}

// fill appends traffic until the log has so many bytes, and leaves the last segment open.
func fill(t testing.TB, l *Log, source *traffic, size Offset) (tells []written) {
	for b := new(Batch); l.End() < size; {
		b.Reset(l.Next())
		for range 200 {
			record := source.next()
			if at := b.Add(record); record[0] == 1 {
				tells = append(tells, written{at, len(record)})
			}
		}
		must(t, l.Append(b, nil))
	}
	return tells
}

func compressAll(t testing.TB, l *Log) {
	l.Seal()
	var b Batch
	b.Reset(l.Next())
	b.Add(nil)
	must(t, l.Append(&b, nil))
	for _, s := range l.Segments() {
		_, err := l.Compress(t.Context(), s.Base)
		must(t, err)
	}
}

func bytesEach(l *Log, tells []written) (size float64) {
	for _, s := range l.Segments() {
		size += float64(s.Size)
	}
	return size / float64(len(tells))
}

// openOnDisk opens an empty log on the real disk, which can be mapped.
func openOnDisk(b *testing.B, opts Options) *Log {
	l, err := Open(b.TempDir(), opts)
	must(b, err)
	b.Cleanup(func() { must(b, l.Close()) })
	return l
}

// fillAndShuffle returns the Tells in random order, as a mailbox's lie among the others'.
func fillAndShuffle(b *testing.B, l *Log, source *traffic, size Offset) []written {
	tells := fill(b, l, source, size)
	source.Shuffle(len(tells), func(i, j int) { tells[i], tells[j] = tells[j], tells[i] })
	return tells
}

func BenchmarkAppend(b *testing.B) {
	for _, records := range []int{1, 256} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			l := openOnDisk(b, Options{})
			var batch Batch
			record := bytes.Repeat([]byte{1}, 372)
			b.SetBytes(int64(records * len(record)))
			for b.Loop() {
				batch.Reset(l.Next())
				for range records {
					batch.Add(record)
				}
				must(b, l.Append(&batch, nil))
			}
		})
	}
}

// BenchmarkRead reads Tells at random, and announces each that many reads ahead.
func BenchmarkRead(b *testing.B) {
	for _, varied := range []bool{false, true} {
		b.Run(fmt.Sprint("varied=", varied), func(b *testing.B) {
			l := openOnDisk(b, Options{})
			tells := fillAndShuffle(b, l, newTraffic(varied), 128<<20)
			for _, compressed := range []bool{false, true} {
				if compressed {
					compressAll(b, l)
				}
				warmUp(b, l, tells)
				for _, ahead := range []int{0, 4} {
					b.Run(fmt.Sprintf("compressed=%t/prefetch=%d", compressed, ahead), func(b *testing.B) {
						readTells(b, l, tells, ahead)
					})
				}
			}
		})
	}
}

// warmUp reads every Tell once, so that the first benchmark does not pay alone for mapping the pages.
func warmUp(b *testing.B, l *Log, tells []written) {
	for _, tell := range tells {
		_, _, err := l.Read(tell.at, tell.size, nil)
		must(b, err)
	}
}

func readTells(b *testing.B, l *Log, tells []written, ahead int) {
	var buf []byte
	for i := 0; b.Loop(); i++ {
		if ahead > 0 {
			later := tells[(i+ahead)%len(tells)]
			l.Prefetch(later.at, later.size)
		}
		tell := tells[i%len(tells)]
		_, extended, err := l.Read(tell.at, tell.size, buf[:0])
		if err != nil {
			b.Fatal(err)
		}
		buf = extended
	}
	b.ReportMetric(bytesEach(l, tells), "disk-B/Tell")
}

// BenchmarkReadInParallel reads recent Tells on every processor, as the server's loops do.
func BenchmarkReadInParallel(b *testing.B) {
	l := openOnDisk(b, Options{SegmentSize: 1 << 20})
	tells := fillAndShuffle(b, l, newTraffic(false), 8<<20)
	warmUp(b, l, tells)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		buf := make([]byte, 0, 4<<10)
		for i := rand.IntN(len(tells)); pb.Next(); i++ {
			tell := tells[i%len(tells)]
			if _, _, err := l.Read(tell.at, tell.size, buf); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

// BenchmarkReadMoreSegmentsThanStayOpen has most reads open their segment, which is soon closed again.
func BenchmarkReadMoreSegmentsThanStayOpen(b *testing.B) {
	l := openOnDisk(b, Options{SegmentSize: 1 << 20, MaxOpenFiles: 4})
	tells := fillAndShuffle(b, l, newTraffic(false), 16<<20)
	readTells(b, l, tells, 0)
}

func BenchmarkCompress(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		l, err := Open(b.TempDir(), Options{})
		must(b, err)
		fill(b, l, newTraffic(true), 64<<20)
		b.SetBytes(int64(l.End()))
		b.StartTimer()
		compressAll(b, l)
		must(b, l.Close())
	}
}

func BenchmarkOpenAfterAKill(b *testing.B) {
	dir := b.TempDir()
	killed, err := Open(dir, Options{})
	must(b, err)
	defer killed.Close()
	fill(b, killed, newTraffic(false), 60<<20)
	var small Batch // It is followed by zeros.
	small.Reset(killed.Next())
	small.Add(nil)
	must(b, killed.Append(&small, nil))
	for b.Loop() {
		l, err := Open(dir, Options{})
		must(b, err)
		must(b, l.Close())
	}
}
