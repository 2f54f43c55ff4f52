package engine

import (
	"context"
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

func (c *calls) enter() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return ErrClosed
	}
	c.inFlight.Add(1)
	return nil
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

func (c *calls) leave() { c.inFlight.Done() }
func (c *calls) wait()  { c.inFlight.Wait() }

// refuse lets no more calls in, and tells the long ones to stop.
func (c *calls) refuse() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end()
}

// stopped says why a long call should not go on.
func (c *calls) stopped(ctx context.Context) error {
	if c.life.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

func (c *calls) untilClose(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.life, cancel)
	return ctx, func() { stop(); cancel() }
}
