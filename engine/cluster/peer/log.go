package peer

import (
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

const (
	warningBurst    = 20
	warningInterval = 10 * time.Second
)

// throttledLog is for warnings that a stranger or a lasting fault can cause at any rate.
type throttledLog struct {
	logger *slog.Logger
	limit  *rate.Limiter
}

func newThrottledLog(logger *slog.Logger) *throttledLog {
	return &throttledLog{logger: logger, limit: rate.NewLimiter(rate.Every(warningInterval), warningBurst)}
}

func (l *throttledLog) warn(message string, args ...any) {
	if l.limit.Allow() {
		l.logger.Warn(message, args...)
	}
}
