package main

import (
	"os/exec"
	"strings"
	"testing"
)

// inBareMachine runs a shell line in a mount namespace that has no zone files, and an empty /etc.
func inBareMachine(t *testing.T, line string) string {
	if err := exec.Command("unshare", "-rm", "true").Run(); err != nil {
		t.Skip("needs a mount namespace:", err)
	}
	const script = `mount -t tmpfs none /usr/share && mount -t tmpfs none /etc && unset TZ ZONEINFO && export GOROOT=/etc && `
	cmd := exec.CommandContext(t.Context(), "unshare", "-rm", "sh", "-c", script+line)
	cmd.Dir = t.TempDir()
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func TestLocalTimeIsReadOrRefusedOnAMachineWithoutZoneFiles(t *testing.T) {
	const purge = ` beacon mailbox purge --data data 1@bit --before "2026-12-24 12:00"`
	for setting, want := range map[string]string{
		"":              "2026-12-24 12:00:00 UTC",
		"TZ=Asia/Tokyo": "2026-12-24 12:00:00 +0900 JST",
		"ln -s /usr/share/zoneinfo/Asia/Tokyo /etc/localtime &&": "the zone in /etc/localtime cannot be read",
	} {
		out := inBareMachine(t, "beacon mailbox add --data data 1@bit && "+setting+purge)
		if !strings.Contains(out, want) {
			t.Errorf("with %q, want %q in:\n%s", setting, want, out)
		}
	}
}
