//go:build linux

package server

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail/wire"
)

func TestEveryMetricComesOnceWithItsHelpAndType(t *testing.T) {
	seen := map[string]bool{}
	for _, block := range strings.Split(exposition(t), "# HELP ")[1:] {
		name, _, _ := strings.Cut(block, " ")
		shape := fmt.Sprintf(`\A%s \S.*\n# TYPE %[1]s \w+\n(%[1]s(_bucket|_sum|_count)?[ {].*\n)+\z`, name)
		if seen[name] || !regexp.MustCompile(shape).MatchString(block) {
			t.Errorf("repeated or misshapen:\n%s", block)
		}
		if _, ok := described[name]; !ok && strings.HasPrefix(name, "beacon_") {
			t.Errorf("%s is not in described", name)
		}
		seen[name] = true
	}
	for name, d := range described {
		if !seen[name] || strings.HasSuffix(name, "_total") != (d.kind == counter) {
			t.Errorf("%s is described as a %s, and is not exposed as one", name, d.kind)
		}
	}
}

func TestCountersExistBeforeTheyFirstCount(t *testing.T) {
	b := listen(t, Options{Upstream: deadAddress(t), Engine: EngineOptions{MaxTellsPerMailbox: 1}})
	_, before := b.get("/metrics")
	must(t, b.Open(t.Context()))
	b.expect(wire.StatusUpstreamDown, tell(newRecord(alice), bob))
	b.expect(wire.StatusNotHere, tell(newRecord(alice), unissued))
	b.expect(wire.StatusUnknownKeyCoin, wait(unissued, wire.Wait{}))
	_, after := b.get("/metrics")
	for _, series := range regexp.MustCompile(`\nbeacon_\w+_(total|bucket|count)\S* `).FindAllString(after, -1) {
		if !strings.Contains(before, series+"0\n") {
			t.Errorf("%s did not start at zero", strings.TrimSpace(series))
		}
	}
}

func promtool(t *testing.T, args ...string) *exec.Cmd {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	return exec.CommandContext(t.Context(), "promtool", args...)
}

func wantSuccess(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %v\n%s", cmd.Args, err, out)
	}
}

func TestPromtoolFindsNoFaultInOurMetrics(t *testing.T) {
	check := promtool(t, "check", "metrics")
	check.Stdin = strings.NewReader(exposition(t))
	wantSuccess(t, check)
}

func TestPromtoolPassesTheAlerts(t *testing.T) {
	wantSuccess(t, promtool(t, "test", "rules", "../deploy/prometheus-alerts_test.yml"))
}
