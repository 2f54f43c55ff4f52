package daemon

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/beacon/beacon/internal/bubble"
)

func TestBlockedOutputDropsAndCountsLinesThenGoesOn(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		o := newOutput(writer)
		defer close(o.queue)
		fmt.Fprintln(o, "first")
		synctest.Wait()
		for range queuedLines + 7 {
			fmt.Fprintln(o, "more")
		}
		o.Flush() // It gives up.

		var read strings.Builder
		go func() { _, _ = io.Copy(&read, reader) }()
		o.Flush()
		fmt.Fprintln(o, "last")
		o.Flush()
		reader.Close()
		fmt.Fprintln(o, "nobody reads this")
		synctest.Wait()
		if want := "first\n" + strings.Repeat("more\n", queuedLines) + "last\n"; read.String() != want || o.Dropped() != 8 {
			t.Errorf("read %d bytes and dropped %d lines, want %d and 8", read.Len(), o.Dropped(), len(want))
		}
	})
}
