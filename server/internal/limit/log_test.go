package limit

import (
	"log/slog"
	"testing"
	"time"
)

// stalledWriter says that a write has begun, and ends it only when told to.
type stalledWriter struct{ began, goOn chan struct{} }

func (w stalledWriter) Write(b []byte) (int, error) {
	close(w.began)
	<-w.goOn
	return len(b), nil
}

func TestSuppressedWarningDoesNotWaitForAStalledLogger(t *testing.T) {
	w := stalledWriter{began: make(chan struct{}), goOn: make(chan struct{})}
	defer close(w.goOn)
	l := &Log{Logger: slog.New(slog.NewTextHandler(w, nil))}
	go l.Warn("trouble")
	<-w.began
	returned := make(chan struct{})
	go func() {
		l.Warn("trouble")
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(30 * time.Second):
		t.Fatal("the second warning waits for the first")
	}
}
