//go:build linux

package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

// toy is a protocol whose request is a kind, a mailbox, a count to skip and a record, and whose
// reply is a count, or refusal, and that many records.
type toy struct{}

const toyRequestSize, refusal = 6 + RecordSize, 255

func (toy) Append(b []byte, r Request) []byte {
	b = binary.BigEndian.AppendUint32(append(b, byte(r.Kind)), uint32(r.Tell.To))
	return r.Tell.AppendRecord(append(b, byte(len(r.After))))
}

func (p toy) AppendQuery(b []byte, r Request) ([]byte, Decoder) {
	return p.Append(b, r), func(reply []byte) (Page, error) {
		records := slices.Collect(slices.Chunk(reply[1:], RecordSize))
		return Page{Total: Unknown, Records: records, Next: r.After + Cursor(strings.Repeat(".", len(records)))}, nil
	}
}

func (toy) Scan(_ Kind, _, in []byte) (Reply, error) {
	switch {
	case len(in) > 0 && in[0] == refusal:
		return Reply{}, errors.New("refused")
	case len(in) == 0 || len(in) <= int(in[0])*RecordSize:
		return Reply{}, nil
	}
	return Reply{Size: 1 + int(in[0])*RecordSize, Tells: int(in[0])}, nil
}

type toyServer struct {
	// fault gets each Tell with its number, and returns what to store and whether to say so.
	fault func(n int, record []byte) (stored []byte, accept bool)

	mu                 sync.Mutex
	held               map[Mailbox][][]byte
	tells, connections int
}

func (s *toyServer) start(t *testing.T) Target {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	s.held = map[Mailbox][][]byte{}
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go s.serve(c)
		}
	}()
	return Target{Address: l.Addr().(*net.TCPAddr).AddrPort(), Protocol: toy{}}
}

func (s *toyServer) serve(c net.Conn) {
	defer c.Close()
	for first := true; ; first = false {
		request := make([]byte, toyRequestSize)
		if _, err := io.ReadFull(c, request); err != nil {
			return
		}
		for piece := range slices.Chunk(s.answer(request, first), 200) { // So that replies arrive in parts.
			_, _ = c.Write(piece)
		}
	}
}

func (s *toyServer) answer(request []byte, first bool) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first {
		s.connections++
	}
	m := Mailbox(binary.BigEndian.Uint32(request[1:]))
	if Kind(request[0]) != Publish {
		listed := s.held[m][request[5]:]
		return append([]byte{byte(len(listed))}, bytes.Join(listed, nil)...)
	}
	record, accept := request[6:], true
	s.tells++
	if s.fault != nil {
		record, accept = s.fault(s.tells, record)
	}
	if !accept {
		return []byte{refusal}
	}
	if record != nil {
		s.held[m] = append(s.held[m], record)
	}
	return []byte{0}
}

func drive(ctx context.Context, target Target, shape Shape, w Workload, count int) (Outcome, error) {
	d, err := Connect(target, shape)
	if err != nil {
		return Outcome{}, err
	}
	defer d.Close()
	var b Batch
	b.Encode(target.Protocol, w, count)
	o, err := d.Drive(ctx, &b, 0)
	if err == nil {
		err = b.Audit()
	}
	return o, err
}

// publishAndCheck returns what reading back, and then catching up, make of 200 Tells.
func publishAndCheck(t *testing.T, target Target, shape Shape) (readBack, catchUp error) {
	t.Helper()
	ledger := NewLedger(1, 20)
	o, err := drive(t.Context(), target, shape, ledger.Publish, 200)
	if err != nil || len(o.Published) != 200 || len(o.Latencies) != 200 {
		t.Fatalf("published %d of 200: %v", len(o.Published), err)
	}
	ledger.Record(o.Published)
	c, err := NewClient(t.Context(), target)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	_, catchUp = drive(t.Context(), target, shape, ledger.CatchUp, 200)
	return c.ReadBack(t.Context(), o.Published), catchUp
}

func TestEachShapeSendsEveryRequestOnceOnItsConnections(t *testing.T) {
	for shape, connections := range map[Shape]int{
		{Connections: 4}: 4, {Connections: 3, Pipeline: 7}: 3, {Connections: 5, Rate: 20_000}: 5, {Connections: 4, ConnectEach: true}: 200,
	} {
		var s toyServer
		if err := errors.Join(publishAndCheck(t, s.start(t), shape)); err != nil {
			t.Errorf("%+v: %v", shape, err)
		}
		s.mu.Lock()
		if want := 2*connections + 1; s.tells != 200 || s.connections != want {
			t.Errorf("%+v: the server saw %d Tells and %d connections, want 200 and %d", shape, s.tells, s.connections, want)
		}
		s.mu.Unlock()
	}
}

func TestOneLostTellFailsBothChecks(t *testing.T) {
	s := toyServer{fault: func(n int, record []byte) ([]byte, bool) {
		if n == 77 {
			return nil, true
		}
		return record, true
	}}
	readBack, catchUp := publishAndCheck(t, s.start(t), Shape{Connections: 1})
	if !errors.Is(readBack, ErrMissing) || catchUp == nil || !strings.Contains(catchUp.Error(), "Tells instead of") {
		t.Errorf("reading back gave %v, and catching up %v", readBack, catchUp)
	}
}

func TestOneChangedBitFailsTheReadBack(t *testing.T) {
	s := toyServer{fault: func(n int, record []byte) ([]byte, bool) {
		if n == 77 {
			record[RecordSize-1] ^= 1
		}
		return record, true
	}}
	if err, _ := publishAndCheck(t, s.start(t), Shape{Connections: 4}); !errors.Is(err, ErrMissing) {
		t.Errorf("got %v", err)
	}
}

func TestAuditFailsAReplyOfTheRightSizeWithOtherBytes(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		s := toyServer{fault: func(n int, record []byte) ([]byte, bool) {
			if damaged && n == 3 {
				record[RecordSize-1] ^= 1
			}
			return record, true
		}}
		target := s.start(t)
		sent, err := drive(t.Context(), target, Shape{Connections: 1}, NewLedger(1, 1).Publish, 5)
		if err != nil {
			t.Fatal(err)
		}
		read := func() (Request, int) { return Request{Kind: Read, Check: Lists(sent.Published)}, 5 }
		if _, err := drive(t.Context(), target, Shape{Connections: 2}, read, 10); errors.Is(err, ErrMissing) != damaged || !damaged && err != nil {
			t.Errorf("with damage %t: %v", damaged, err)
		}
	}
}

func TestWrongCountsFailTheirChecks(t *testing.T) {
	status := StatusOf(0, Counts{Retained: 3, Unacked: 1}).Check
	if status(Page{Counts: Counts{3, 1}}) != nil || status(Page{Counts: Counts{3, 0}}) == nil || status(Page{Counts: Counts{2, 1}}) == nil {
		t.Error("a status was misjudged")
	}
	if Totals(3)(Page{Total: 3}) != nil || Totals(3)(Page{Total: 1}) == nil || Lists(nil)(Page{Records: [][]byte{{1}}}) == nil {
		t.Error("a list was misjudged")
	}
}

func TestPollThatDoesNotParkIsNoDelivery(t *testing.T) {
	s := toyServer{fault: func(int, []byte) ([]byte, bool) { return nil, true }}
	c, err := NewCourier(s.start(t), []Cursor{""}, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	var b Batch
	b.Encode(toy{}, NewLedger(1, 1).Publish, 5)
	if _, err := c.Drive(t.Context(), &b, 0); err == nil || !strings.Contains(err.Error(), "the poll of mailbox") {
		t.Errorf("got %v", err)
	}
}

func TestOutageLastsUntilTellsAreAcceptedAfterTheFault(t *testing.T) {
	var up time.Time
	s := toyServer{fault: func(_ int, record []byte) ([]byte, bool) { return record, time.Now().After(up) }}
	target := s.start(t)
	o, err := TimeOutage(t.Context(), target, NewLedger(1, 1).Publish, 5*time.Millisecond, func() {
		time.Sleep(20 * time.Millisecond) // Tells that are accepted meanwhile do not end it.
		s.mu.Lock()
		defer s.mu.Unlock()
		up = time.Now().Add(200 * time.Millisecond)
	})
	// Replies that were on their way when it went down can shorten the pause.
	if err != nil || time.Now().Before(up) || o.Pause <= 0 || len(o.Published) == 0 {
		t.Errorf("%+v, %v", o, err)
	}
}

func TestCopiesAreDistinctAndEditsKeepTheGUID(t *testing.T) {
	ledger := NewLedger(1, 25)
	for publish := ledger.PublishTo(10); ledger.Tells < 200; {
		r, _ := publish()
		if to := slices.Compact(slices.Sorted(r.Tell.Recipients())); len(to) != 10 || to[9] >= 25 {
			t.Fatalf("%+v goes to %v", r.Tell, to)
		}
		ledger.Record([]Tell{r.Tell})
	}
	first, edit := Tell{Seed: 1}, Tell{Seed: 1, Edit: 1}
	if first.GUID() != edit.GUID() || bytes.Equal(first.AppendRecord(nil), edit.AppendRecord(nil)) {
		t.Error("an edit must have the same GUID and other bytes")
	}
}

func TestOneRefusalFailsTheRun(t *testing.T) {
	s := toyServer{fault: func(n int, record []byte) ([]byte, bool) { return record, n != 77 }}
	if _, err := drive(t.Context(), s.start(t), Shape{Connections: 4}, NewLedger(1, 20).Publish, 100); err == nil || err.Error() != "refused" {
		t.Errorf("got %v", err)
	}
}

func TestFixedRateChargesAStallToEveryRequestThatQueuedBehindIt(t *testing.T) {
	const stall = 200 * time.Millisecond
	run := func(rate float64) Outcome {
		s := toyServer{fault: func(n int, record []byte) ([]byte, bool) {
			if n == 1 {
				time.Sleep(stall)
			}
			return record, true
		}}
		o, err := drive(t.Context(), s.start(t), Shape{Connections: 1, Rate: rate}, NewLedger(1, 20).Publish, 300)
		if err != nil {
			t.Fatal(err)
		}
		return o
	}

	fixed := run(1000)
	for i, latency := range fixed.Latencies {
		due := time.Duration(i) * time.Millisecond
		if answered := due + latency; latency <= 0 || answered < stall || answered > fixed.Elapsed {
			t.Fatalf("request %d was due at %s and took %s, in a run of %s that stalled for its first %s", i, due, latency, fixed.Elapsed, stall)
		}
	}

	closed, total := run(0), time.Duration(0)
	for _, latency := range closed.Latencies {
		total += latency
	}
	if total < stall || total > closed.Elapsed {
		t.Errorf("the latencies of one closed loop add up to %s in a run of %s", total, closed.Elapsed)
	}
}

func TestTimeLimitCountsOnlyWhatWasSent(t *testing.T) {
	var s toyServer
	d, err := Connect(s.start(t), Shape{Connections: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	var b Batch
	b.Encode(toy{}, NewLedger(1, 20).Publish, 100)
	o, err := d.Drive(t.Context(), &b, time.Nanosecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || len(o.Published) != 1 || s.tells != 1 {
		t.Errorf("%d Tells were counted and %d arrived: %v", len(o.Published), s.tells, err)
	}
}

func TestWriteTooLargeForTheSocketIsFinishedLater(t *testing.T) {
	const count = 30_000
	s := toyServer{fault: func(int, []byte) ([]byte, bool) { return nil, true }}
	if o, err := drive(t.Context(), s.start(t), Shape{Connections: 1, Pipeline: count}, NewLedger(1, 20).Publish, count); len(o.Published) != count {
		t.Errorf("published %d: %v", len(o.Published), err)
	}
}

func TestCancellingEndsARunThatGetsNoAnswer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := toyServer{fault: func(int, []byte) ([]byte, bool) {
		cancel()
		<-t.Context().Done()
		return nil, true
	}}
	if _, err := drive(ctx, s.start(t), Shape{Connections: 1}, NewLedger(1, 20).Publish, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPollThatDoesNotParkIsNoWake(t *testing.T) {
	var s toyServer // It answers every poll at once.
	c, err := NewClient(t.Context(), s.start(t), 3)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Wake(t.Context(), NewLedger(1, 20).Publish, 0, 1000, time.Minute); err == nil || !strings.Contains(err.Error(), "the poll of mailbox") {
		t.Errorf("got %v", err)
	}
}

func TestRecordsAreValidAndHalfRandom(t *testing.T) {
	first, varying := Tell{Seed: 0, From: 7}.AppendRecord(nil), map[int]bool{}
	for seed := range uint64(20) {
		tell := Tell{Seed: seed, From: 7}
		record, err := qmail.ParseRecord(tell.AppendRecord(nil))
		if err != nil || len(record) != RecordSize || record.Sender() != tell.From.Coin() || record.GUID() != tell.GUID() {
			t.Fatalf("%v from %v: %v", record, tell.From, err)
		}
		for i := range record {
			if record[i] != first[i] {
				varying[i] = true
			}
		}
	}
	if len(varying) != RecordSize/2 {
		t.Errorf("%d of %d bytes vary", len(varying), RecordSize)
	}
}

func TestSkewFavoursAFewMailboxes(t *testing.T) {
	busiest := func(skewed bool) int {
		ledger, tells := NewLedger(1, 1000), make([]int, 1000)
		ledger.Skewed = skewed
		for range 10_000 {
			r, _ := ledger.Publish()
			tells[r.Tell.To]++
		}
		return slices.Max(tells)
	}
	// Of a thousand mailboxes, the first gets ln 2 / ln 1001, a tenth.
	if uniform, skewed := busiest(false), busiest(true); uniform > 30 || skewed < 900 || skewed > 1100 {
		t.Errorf("of 10,000 Tells the busiest mailbox got %d, and %d with skew", uniform, skewed)
	}
}

func TestMixAcksOnlyTellsThatItPublished(t *testing.T) {
	mix, published, kinds := NewLedger(1, 1000).Mix(5), map[Tell]bool{}, map[Kind]int{}
	for range 4000 {
		r, _ := mix()
		kinds[r.Kind]++
		if r.Kind == Publish {
			published[r.Tell] = true
		} else if !published[r.Tell] {
			t.Fatalf("%+v came before its Tell", r)
		}
	}
	if kinds[Ack] < 995 || kinds[Read] < 995 || kinds[Publish] < 2000 {
		t.Errorf("requests by kind: %v", kinds)
	}
}
