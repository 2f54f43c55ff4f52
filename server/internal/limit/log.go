package limit

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const repeatAfter = 10 * time.Second

// Log writes each warning at most once in ten seconds, so that no client can flood it.
type Log struct {
	Logger *slog.Logger

	mu       sync.Mutex // Guards the map, not the warnings in it.
	warnings map[string]*warning
}

type warning struct {
	sometimes rate.Sometimes
	unwritten atomic.Int64
}

// Warn logs a message, which must be a constant, with the number of times that it was suppressed.
func (l *Log) Warn(message string, attrs ...any) {
	w := l.warningFor(message)
	w.unwritten.Add(1)
	// Do holds a lock, so the logger is called after it: one that stalls must not stop every loop.
	isDue := false
	w.sometimes.Do(func() { isDue = true })
	if !isDue {
		return
	}
	if suppressed := w.unwritten.Swap(0) - 1; suppressed > 0 {
		attrs = append(attrs, "suppressed", suppressed)
	}
	l.Logger.Warn(message, attrs...)
}

func (l *Log) warningFor(message string) *warning {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.warnings == nil {
		l.warnings = map[string]*warning{}
	}
	if l.warnings[message] == nil {
		l.warnings[message] = &warning{sometimes: rate.Sometimes{Interval: repeatAfter}}
	}
	return l.warnings[message]
}
