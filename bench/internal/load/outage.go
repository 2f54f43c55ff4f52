//go:build linux

package load

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Outage is what senders saw of a fault.
type Outage struct {
	Pause     time.Duration // The longest time in which no Tell was accepted.
	Published []Tell
}

// attempt is the end of one try to publish.
type attempt struct {
	tell           Tell
	sent, answered time.Time
	err            error
}

// TimeOutage causes a fault while it sends a Tell at every interval, each on a connection of its
// own so that one which hangs holds up no other. It ends when a Tell that was sent after the fault
// had returned is accepted, and fails if that takes longer than a minute.
func TimeOutage(ctx context.Context, t Target, w Workload, interval time.Duration, fault func()) (o Outage, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, silenceTimeout, fmt.Errorf("%s has accepted no Tell for %s", t.Address, silenceTimeout))
	attempts := make(chan attempt)
	faulted := make(chan time.Time, 1)
	running := 0
	defer func() {
		for cancel(); running > 0; running-- {
			<-attempts
		}
	}()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()

	last := time.Now()
	var over time.Time // When the fault returned.
	go func() {
		fault()
		faulted <- time.Now()
	}()
	for {
		select {
		case <-ctx.Done():
			if over.IsZero() {
				<-faulted
			}
			return o, errors.Join(context.Cause(ctx), err)
		case over = <-faulted:
		case <-ticker.C:
			r, _ := w()
			running++
			go func() { attempts <- try(ctx, t, r) }()
		case a := <-attempts:
			running--
			if a.err != nil {
				err = a.err
				continue
			}
			o.Published = append(o.Published, a.tell)
			if a.answered.After(last) {
				o.Pause = max(o.Pause, a.answered.Sub(last))
				last = a.answered
			}
			if !over.IsZero() && a.sent.After(over) {
				return o, nil
			}
		}
	}
}

func try(ctx context.Context, t Target, r Request) attempt {
	sent := time.Now()
	c, err := NewClient(ctx, t)
	if err == nil {
		defer c.Close()
		err = c.exchange(ctx, 0, r)
	}
	return attempt{tell: r.Tell, sent: sent, answered: time.Now(), err: err}
}
