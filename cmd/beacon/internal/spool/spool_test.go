package spool

import (
	"bytes"
	"fmt"
	"io"
	"testing"
)

func TestSpoolGivesBackMoreThanItKeepsInMemory(t *testing.T) {
	var s Buffer
	defer s.Close()
	var want bytes.Buffer
	for i := 0; want.Len() < 3*spoolMemory; i++ {
		if _, err := fmt.Fprintln(io.MultiWriter(&s, &want), "line", i); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := io.ReadAll(s.Reader()); err != nil || !bytes.Equal(got, want.Bytes()) || s.latest.Len() > spoolMemory {
		t.Fatalf("read %d of %d bytes, with %d in memory: %v", len(got), want.Len(), s.latest.Len(), err)
	}
}
