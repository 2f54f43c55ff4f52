package cluster

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
)

func writeWords(t *testing.T, s *socket, words ...string) {
	t.Helper()
	for _, word := range words {
		start := time.Now()
		_, err := io.WriteString(s, word)
		must(t, err)
		if took := time.Since(start); took > directWriteTimeout {
			t.Fatalf("a write blocked for %v", took)
		}
	}
}

func TestSocketKeepsTheOrderOfWritesThatHadToWait(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		s := newSocket(near)
		defer s.Close()
		writeWords(t, s, "one ", "two ", "three")
		got := make([]byte, len("one two three"))
		_, err := io.ReadFull(far, got)
		if err != nil || string(got) != "one two three" {
			t.Fatalf("read %q, %v", got, err)
		}
	})
}

func TestSocketThatIsNotReadEndsAndDeliversNothingLater(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		s := newSocket(near)
		writeWords(t, s, "one ", "two ")
		if _, err := s.Read(make([]byte, 1)); !errors.Is(err, errStalled) {
			t.Fatalf("the reader got %v, want %v", err, errStalled)
		}
		if late, _ := io.ReadAll(far); len(late) > 0 {
			t.Fatalf("%q arrived after the end", late)
		}
	})
}
