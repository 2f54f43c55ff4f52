package admin

import (
	"sync"
	"time"

	"github.com/beacon/beacon/engine"
)

// progressDelay gathers the events that a filter leaves out into one report.
const progressDelay = time.Second

// feedProgress reports how far a feed has read past its last match. Without that, a reader of a
// quiet mailbox would resume from a position that has long been trimmed.
//
// One goroutine calls its methods. A report may come from another, but only between a pass and the
// next forget or flush, so the caller may use report's writer at any other time.
type feedProgress struct {
	report func(engine.Position)

	mu     sync.Mutex
	passed engine.Position // Zero if there is nothing to report.
	timer  *time.Timer     // Nil if no report is due.
}

// pass notes an event that the filter left out.
func (p *feedProgress) pass(position engine.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passed = position
	if p.timer == nil {
		p.timer = time.AfterFunc(progressDelay, p.flush)
	}
}

// forget comes before a match, whose own position says more.
func (p *feedProgress) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passed = engine.Position{}
}

// flush reports at once what has not been reported.
func (p *feedProgress) flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	if !p.passed.IsZero() {
		p.report(p.passed)
	}
	p.passed = engine.Position{}
}
