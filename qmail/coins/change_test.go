package coins

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/beacon/beacon/qmail"
)

func wantCoins(t *testing.T, dir string, want map[qmail.Mailbox]qmail.AN) {
	t.Helper()
	got := map[qmail.Mailbox]qmail.AN{}
	err := Each(dir, func(m qmail.Mailbox, an qmail.AN) error {
		got[m] = an
		return nil
	})
	if err != nil || !maps.Equal(got, want) {
		t.Fatalf("the folder holds %v (%v), want %v", got, err, want)
	}
}

func TestChangesIssueRekeyAndWithdrawAndCanBeRepeated(t *testing.T) {
	dir, a, b, far := t.TempDir(), qmail.AN{1}, qmail.AN{2}, qmail.Mailbox{Denomination: 6, Serial: MaxSerial}
	for _, changes := range [][]Change{
		{{coin(1), nil, &a}, {coin(2), nil, &a}, {coin(3), nil, &a}},
		{{coin(1), &a, &b}, {coin(2), &a, nil}, {far, nil, &b}},
	} {
		if err := errors.Join(Apply(dir, changes), Apply(dir, changes)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "fe/00/0000.bin.partial"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantCoins(t, dir, map[qmail.Mailbox]qmail.AN{coin(1): b, coin(3): a, far: b})
}

func TestOneStaleChangeStopsAllUnlessOverwriting(t *testing.T) {
	dir, a, b, c := t.TempDir(), qmail.AN{1}, qmail.AN{2}, qmail.AN{3}
	if err := issue(dir, coin(1), a); err != nil {
		t.Fatal(err)
	}
	changes := []Change{{coin(1), &b, &c}, {coin(5000), nil, &c}}
	if err := Apply(dir, changes); !errors.Is(err, ErrChanged) {
		t.Fatalf("got %v", err)
	}
	wantCoins(t, dir, map[qmail.Mailbox]qmail.AN{coin(1): a})
	if err := Overwrite(dir, changes); err != nil {
		t.Fatal(err)
	}
	wantCoins(t, dir, map[qmail.Mailbox]qmail.AN{coin(1): c, coin(5000): c})
}
