package limit

import (
	"log/slog"
	"sync"
	"time"
)

const repeatAfter = 10 * time.Second

// Log writes each warning at most once in ten seconds, so that no client can flood it.
type Log struct {
	Logger *slog.Logger

	mu       sync.Mutex
	warnings map[string]warning
}

type warning struct {
	written    time.Time
	suppressed int
}

// Warn logs a message, which must be a constant, with the number of times that it was held back.
func (l *Log) Warn(message string, attrs ...any) {
	if suppressed, due := l.count(message); due {
		if suppressed > 0 {
			attrs = append(attrs, "suppressed", suppressed)
		}
		l.Logger.Warn(message, attrs...)
	}
}

func (l *Log) count(message string) (suppressed int, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.warnings == nil {
		l.warnings = map[string]warning{}
	}
	w := l.warnings[message]
	if time.Since(w.written) < repeatAfter {
		l.warnings[message] = warning{w.written, w.suppressed + 1}
		return 0, false
	}
	l.warnings[message] = warning{written: time.Now()}
	return w.suppressed, true
}
