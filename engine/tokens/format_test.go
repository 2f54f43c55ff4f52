package tokens_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/tokens"
)

// The files in testdata stand for those that operators have, so never write them anew.
var sampleSet = tokens.Set{
	Tokens: []tokens.Token{
		{Name: "ann@ops", Role: tokens.Operator, Hash: sampleHash("1"), Added: time.Date(2026, 12, 31, 12, 0, 0, 0, time.UTC)},
		{Name: "gateway", Role: tokens.Hints, Hash: sampleHash("2"), Added: time.Date(2026, 12, 31, 12, 5, 0, 0, time.UTC)},
	},
	Removed: []tokens.Hash{sampleHash("3")},
}

func sampleHash(digit string) tokens.Hash {
	return tokens.Secret("beacon_" + strings.Repeat(digit, 64)).Hash()
}

func readFileIn(t *testing.T, dir string) []byte {
	stored, err := os.ReadFile(filepath.Join(dir, "TOKENS"))
	must(t, err)
	return stored
}

func TestStoredSamplesAreReadAndWrittenByteForByte(t *testing.T) {
	for dir, wantOrigin := range map[string]tokens.Origin{
		"testdata/single": {},
		"testdata/member": {Journal: "abc", Revision: 7, Refills: 1},
	} {
		set, origin, err := tokens.Copy{DataDir: dir}.Read()
		must(t, err)
		if !set.Equal(sampleSet) || origin != wantOrigin {
			t.Errorf("%s has %v as of %v", dir, set, origin)
		}
		anew := tokens.Copy{DataDir: t.TempDir()}
		must(t, anew.Write(sampleSet, wantOrigin))
		if written := readFileIn(t, anew.DataDir); !bytes.Equal(written, readFileIn(t, dir)) {
			t.Errorf("%s would now be written as %s", dir, written)
		}
	}
}

func TestNoFlippedBitOrCutGivesOtherTokens(t *testing.T) {
	sound := readFileIn(t, "testdata/member")
	for at := range sound {
		harmed := [][]byte{sound[:at]}
		for bit := range 8 {
			flipped := slices.Clone(sound)
			flipped[at] ^= 1 << bit
			harmed = append(harmed, flipped)
		}
		for _, stored := range harmed {
			if set, err := tokens.Decode(stored); err == nil && !set.Equal(sampleSet) {
				t.Fatalf("%s passes for sound", stored)
			}
		}
	}
}
