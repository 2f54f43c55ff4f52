//go:build linux

package cases

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/bench/internal/load"
	"github.com/beacon/beacon/bench/internal/peer"
)

// watched measures Tells while a console is open, and while a gateway takes a hint for each.
func (s *suite) watched(ctx context.Context) error {
	const alone, withConsole, withGateway = "with neither", "with a console", "with a gateway"
	stores, err := s.fresh(ctx, peer.Setup{}, beacon, beacon, beacon)
	if err != nil {
		return err
	}
	for i, label := range []string{alone, withConsole, withGateway} {
		stores[i].label = label
	}
	got, err := s.competeEach(ctx, s.current, stores, s.publishJob(), func(st *store, j job) job {
		switch st.label {
		case withConsole:
			j.connect = func() (driver, error) { return connectWithConsole(ctx, st, j.Shape) }
		case withGateway:
			j.connect = func() (driver, error) { return connectWithGateway(ctx, st, j.Shape) }
		}
		return j
	})
	if err != nil {
		return err
	}
	s.compare("console", "Durable Tells with a console open", got, throughput, withConsole, alone)
	s.compare("hints", "Durable Tells, each with its hint at a gateway", got, throughput, withGateway, alone)
	return nil
}

// consoleInterval is that of the console's quickest pages.
const consoleInterval = 2 * time.Second

// consolePaths are what all its pages ask for together.
var consolePaths = []string{"/status", "/samples", "/changes", "/top?seconds=600&limit=25", "/blocks", "/mailboxes/1@bit"}

// consoleDriver makes a console's calls while it sends a batch.
type consoleDriver struct {
	*load.Driver
	api peer.AdminAPI
}

func connectWithConsole(ctx context.Context, s *store, shape load.Shape) (driver, error) {
	api, err := s.AdminAPI(ctx)
	if err != nil {
		return nil, err
	}
	senders, err := load.Connect(s.Target(), shape)
	return consoleDriver{Driver: senders, api: api}, err
}

func (d consoleDriver) Drive(ctx context.Context, b *load.Batch, limit time.Duration) (load.Outcome, error) {
	sent := make(chan struct{})
	closed := make(chan error)
	go func() { closed <- d.poll(ctx, sent) }()
	outcome, err := d.Driver.Drive(ctx, b, limit)
	close(sent)
	return outcome, errors.Join(err, <-closed)
}

func (d consoleDriver) poll(ctx context.Context, stop <-chan struct{}) error {
	for ticks := time.Tick(consoleInterval); ; {
		for _, path := range consolePaths {
			body, err := d.api.Open(ctx, path)
			if err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, body)
			if err := errors.Join(err, body.Close()); err != nil {
				return err
			}
		}
		select {
		case <-stop:
			return nil
		case <-ticks:
		}
	}
}

// gatewayPatience fails a turn whose hints do not come.
const gatewayPatience = 30 * time.Second

// gatewayDriver keeps the clock running until the stream of hints has had every Tell.
type gatewayDriver struct {
	*load.Driver
	stream io.ReadCloser
	hints  atomic.Int64
	tells  int64
}

func connectWithGateway(ctx context.Context, s *store, shape load.Shape) (driver, error) {
	api, err := s.AdminAPI(ctx)
	if err != nil {
		return nil, err
	}
	d := new(gatewayDriver)
	d.stream, err = api.Open(ctx, "/hints")
	if err != nil {
		return nil, err
	}
	d.Driver, err = load.Connect(s.Target(), shape)
	if err != nil {
		return nil, errors.Join(err, d.stream.Close())
	}
	go d.countHints()
	return d, nil
}

// countHints ends when the stream is closed.
func (d *gatewayDriver) countHints() {
	lines := bufio.NewScanner(d.stream)
	lines.Buffer(make([]byte, 64<<10), bufio.MaxScanTokenSize)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte(`data: {"mailboxes"`)) {
			d.hints.Add(1)
		}
	}
}

func (d *gatewayDriver) Drive(ctx context.Context, b *load.Batch, limit time.Duration) (load.Outcome, error) {
	outcome, err := d.Driver.Drive(ctx, b, limit)
	if err != nil {
		return outcome, err
	}
	d.tells += int64(len(outcome.Latencies))
	answered := time.Now()
	for d.hints.Load() < d.tells && time.Since(answered) < gatewayPatience && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	outcome.Elapsed += time.Since(answered)
	if hints := d.hints.Load(); hints != d.tells {
		return outcome, fmt.Errorf("the gateway has %d hints for %d Tells", hints, d.tells)
	}
	return outcome, nil
}

func (d *gatewayDriver) Close() {
	d.Driver.Close()
	_ = d.stream.Close() // It was only read.
}
