package daemon

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	queuedLines  = 1024
	flushTimeout = time.Second
)

// Output passes lines on to a writer that may block or fail, and never does either itself. A line
// that finds the queue full, or cannot be written, is dropped and counted.
type Output struct {
	queue   chan queued
	dropped atomic.Uint64
}

// queued is a line, or a mark that Flush waits for.
type queued struct {
	line    []byte
	reached chan struct{}
}

// Stderr returns the Output for standard error, whose reader may go away from now on.
func Stderr() *Output {
	signal.Ignore(syscall.SIGPIPE)
	return newOutput(os.Stderr)
}

func newOutput(w io.Writer) *Output {
	o := &Output{queue: make(chan queued, queuedLines)}
	go func() {
		for q := range o.queue {
			if q.reached != nil {
				close(q.reached)
				continue
			}
			if _, err := w.Write(q.line); err != nil {
				o.dropped.Add(1)
			}
		}
	}()
	return o
}

// Write takes one line.
func (o *Output) Write(line []byte) (int, error) {
	select {
	case o.queue <- queued{line: bytes.Clone(line)}:
	default:
		o.dropped.Add(1)
	}
	return len(line), nil
}

// Dropped counts the lines that were lost.
func (o *Output) Dropped() uint64 { return o.dropped.Load() }

// Flush waits until the lines so far are written, but for a second at most.
func (o *Output) Flush() {
	reached := make(chan struct{})
	late := time.After(flushTimeout)
	select {
	case o.queue <- queued{reached: reached}:
	case <-late:
		return
	}
	select {
	case <-reached:
	case <-late:
	}
}
