package journal

import (
	"context"
	"strings"
	"testing"
)

// newerStream has entries of an unknown format.
type newerStream struct{ Stream }

func (newerStream) Read(_ context.Context, from Seq, _ int) ([]Message, error) {
	return []Message{{Seq: from, Data: []byte{99}}}, nil
}

func TestFetchThatRunsOutOfTimeSaysWhatIsWrongWithTheEntry(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := fetch(ended, newerStream{}, 1)
	if err == nil || !strings.Contains(err.Error(), "newer version") {
		t.Fatalf("the error is %v, want one about a newer version", err)
	}
}
