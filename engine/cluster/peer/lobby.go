package peer

import (
	"io"
	"slices"
	"sync"
)

// lobby holds the connections that are not known to be the cluster's. When it is full it closes the
// oldest, so that idle strangers neither use up the descriptors nor keep a node out.
type lobby struct {
	mu      sync.Mutex
	waiting []io.Closer
}

// add returns the function that takes the connection out again. That may be called more than once.
func (l *lobby) add(conn io.Closer) (remove func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == maxStrangers {
		_ = l.waiting[0].Close()
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, conn)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting = slices.DeleteFunc(l.waiting, func(other io.Closer) bool { return other == conn })
	}
}
