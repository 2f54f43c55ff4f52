package engine

import (
	"context"
	"errors"
	"sync"
)

// calls counts the calls in flight that Close must wait for. Reads and queued writes are not among
// them, because the projection and the queue wait for their own.
type calls struct {
	life context.Context // Ends when Close begins.
	end  context.CancelFunc

	mu       sync.Mutex // Keeps an entry from passing refuse.
	inFlight sync.WaitGroup
}

func newCalls() *calls {
	c := new(calls)
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// enter begins a call, unless Close has begun. A call of leave ends it.
func (c *calls) enter() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return ErrClosed
	}
	c.inFlight.Add(1)
	return nil
}

func (c *calls) leave() { c.inFlight.Done() }

// runLong runs a call with a context that Close ends too. It then fails with ErrClosed.
func (c *calls) runLong(ctx context.Context, call func(context.Context) error) error {
	if err := c.enter(); err != nil {
		return err
	}
	defer c.leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(c.life, cancel)
	defer stopWatching()
	err := call(ctx)
	if errors.Is(err, context.Canceled) && c.life.Err() != nil {
		return ErrClosed
	}
	return err
}

// spawn runs a call on a goroutine of its own. It returns false, and runs nothing, once Close has begun.
func (c *calls) spawn(call func()) bool {
	if c.enter() != nil {
		return false
	}
	go func() {
		defer c.leave()
		call()
	}()
	return true
}

// refuse lets no more calls in, and tells the long ones to stop.
func (c *calls) refuse() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end()
}

func (c *calls) wait() { c.inFlight.Wait() }
