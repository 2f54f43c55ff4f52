package packaged

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSettingsAreReadAsSystemdReadsThem(t *testing.T) {
	got := parseSettings(strings.Join([]string{
		"#COMMENTED=1", "  ; ALSO=1", "no assignment", "",
		"TWICE=1", "TWICE=2", "EMPTIED=1", "EMPTIED=",
		" SPACED = a b \r",
		`DOUBLE="a \"b\" \c"`, `SINGLE='a \b'`, `BARE=a\ b\\` + "c",
		"LITERAL=$HOME # all of it",
		`LONG=a,\`, `b\`,
	}, "\n"))
	want := map[string]string{
		"TWICE": "2", "SPACED": "a b", "DOUBLE": `a "b" \c`, "SINGLE": `a \b`, "BARE": `a b\c`,
		"LITERAL": "$HOME # all of it", "LONG": "a,b",
	}
	if !maps.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestPathsAreThoseOfTheUnit(t *testing.T) {
	unit, err := os.ReadFile("../../../../deploy/systemd/beacon.service")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"Environment=BEACON_DATA=/" + defaultStore, "EnvironmentFile=-/" + settingsFile} {
		if !strings.Contains(string(unit), "\n"+line+"\n") {
			t.Errorf("beacon.service lacks the line %s", line)
		}
	}
}

func TestHugeSettingsFileIsRefused(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, settingsFile)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, make([]byte, maxSettingsBytes+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Find(root); err == nil || !strings.Contains(err.Error(), "larger than 1 MiB") {
		t.Fatalf("got %v", err)
	}
}
