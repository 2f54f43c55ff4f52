package keystore

import (
	"errors"
	"io"
	"strings"
	"testing"
)

// endless is a list that repeats one byte for ever.
type endless byte

func (e endless) Read(b []byte) (int, error) {
	for i := range b {
		b[i] = byte(e)
	}
	return len(b), nil
}

func TestListPastABoundIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		list io.Reader
		want error
	}{
		"a repeated range": {strings.NewReader(strings.Repeat("0:1..1000\n", 1001)), errTooMany},
		"every serial":     {strings.NewReader("0:0..4294967295"), errTooMany},
		"no end":           {endless('#'), errListTooLong},
		"empty lines":      {io.LimitReader(endless('\n'), maxListLines+1), errListTooLong},
		"a long word":      {io.LimitReader(endless(0), maxEntryBytes+1), errEntryTooLong},
	} {
		if err := new(Selection).AddList(c.list); !errors.Is(err, c.want) {
			t.Errorf("%s: got %.200v, want %v", name, err, c.want)
		}
	}
}

func TestRepeatsUpToTheBoundAreTakenOnce(t *testing.T) {
	var s Selection
	err := s.AddList(strings.NewReader(strings.Repeat("0:1..1000\n", 1000)))
	if err != nil || len(s.mailboxes) != 1000 {
		t.Fatalf("got %d mailboxes, %v", len(s.mailboxes), err)
	}
}
