package journal

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// EntryOverhead is at least what a stream stores with each entry, such as its subject and headers.
	EntryOverhead = 200

	measureInterval = 5 * time.Second
	// firstMeasureTimeout is how long Start waits to learn the stream's size.
	firstMeasureTimeout = time.Second
)

// meter is a Stream that knows its own size. A writer can fill a small stream between two
// measurements, so it adds every entry that it has appended or been sent since the last one.
// It errs on the large side: an entry that is stored during a measurement may count twice.
type meter struct {
	Stream
	ask func(context.Context) (Usage, error) // It may be nil.

	counted  atomic.Uint64 // The highest sequence that is in grown.
	grown    atomic.Int64  // Bytes since the node was made.
	measured atomic.Pointer[measurement]
	due      chan struct{} // Holds a value when the estimate is known to be off.
}

type measurement struct {
	usage Usage
	grown int64 // The meter's, just before.
}

func newMeter(config Config) *meter {
	m := &meter{Stream: config.Stream, ask: config.Usage, due: make(chan struct{}, 1)}
	m.measured.Store(&measurement{usage: Usage{Limit: Unlimited}})
	return m
}

// Grown is about how many bytes the stream has gained since the node was made.
func (n *Node) Grown() int64 { return n.meter.grown.Load() }

func (m *meter) estimate(pending int64) Usage {
	last := m.measured.Load()
	usage := last.usage
	usage.Bytes += m.grown.Load() - last.grown + pending
	return usage
}

// Append counts the entry at once, since the next write is decided before the stream sends it back.
func (m *meter) Append(ctx context.Context, after Seq, entry []byte) error {
	err := m.Stream.Append(ctx, after, entry)
	if err == nil {
		m.count(after+1, len(entry))
	}
	return err
}

func (m *meter) Listen(id NodeID, inbox Inbox) (func(), error) {
	deliver := inbox.Entry
	inbox.Entry = func(message Message) {
		m.count(message.Seq, len(message.Data))
		deliver(message)
	}
	return m.Stream.Listen(id, inbox)
}

func (m *meter) Purge(ctx context.Context, before Seq) error {
	defer m.measureSoon()
	return m.Stream.Purge(ctx, before)
}

// count adds each sequence once.
func (m *meter) count(seq Seq, size int) {
	for {
		last := m.counted.Load()
		if uint64(seq) <= last {
			return
		}
		swapped := m.counted.CompareAndSwap(last, uint64(seq))
		if !swapped {
			continue
		}
		m.grown.Add(int64(size) + EntryOverhead)
		hasMissedSome := uint64(seq) > last+1
		if hasMissedSome {
			m.measureSoon()
		}
		return
	}
}

func (m *meter) measureSoon() {
	select {
	case m.due <- struct{}{}:
	default:
	}
}

// measure leaves the estimate as it is if the stream does not answer.
func (m *meter) measure(ctx context.Context, timeout time.Duration) {
	if m.ask == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	grown := m.grown.Load()
	usage, err := m.ask(ctx)
	if err == nil {
		m.measured.Store(&measurement{usage: usage, grown: grown})
	}
}

func (m *meter) keepMeasuring(ctx context.Context) {
	for sleep(ctx, pollInterval) {
		select {
		case <-time.After(measureInterval - pollInterval):
		case <-m.due:
		case <-ctx.Done():
			return
		}
		m.measure(ctx, measureInterval)
	}
}
