//go:build linux

package server

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func (b *beacon) wantReadiness(status int, saying string) {
	b.t.Helper()
	if got, body := b.get("/readyz"); got != status || !strings.Contains(body, saying) {
		b.t.Fatalf("/readyz answers %d %q, want %d and %q", got, body, status, saying)
	}
}

func (b *beacon) wantReadinessForReads(want int) {
	b.t.Helper()
	if got, body := b.get("/readyz?for=reads"); got != want {
		b.t.Fatalf("/readyz?for=reads answers %d %q, want %d", got, body, want)
	}
}

func TestHealthyButNotReadyDuringReplay(t *testing.T) {
	b := listen(t, Options{})
	for _, path := range []string{"/healthz", "/metrics", "/debug/pprof/heap"} {
		status, _ := b.get(path)
		equal(t, path, status, http.StatusOK)
	}
	b.wantReadiness(http.StatusServiceUnavailable, "replaying")
	b.wantReadinessForReads(http.StatusServiceUnavailable)
	must(t, b.Open(t.Context()))
	b.wantReadiness(http.StatusOK, "ready")
}

func TestMetricsShowTheRetentionThatTheStoreRemembers(t *testing.T) {
	const retention = 90 * 24 * time.Hour
	b := run(t, Options{Engine: EngineOptions{Retention: retention}})
	must(t, b.Close())
	b = run(t, Options{Data: b.options.Data})
	equal(t, "the retention", b.metric("beacon_retention_seconds"), retention.Seconds())
}

func TestMetricsCountDeliveriesRequestsAndWakes(t *testing.T) {
	b := run(t, Options{})
	poll := wait(bob, wire.Wait{})
	c := b.park(poll)
	equal(t, "parked polls", b.metric("beacon_parked_polls"), 1)
	b.atRest(1)
	b.expect(wire.StatusOK, tell(newRecord(alice), bob, carol, bob, unissued))
	c.expect(wire.StatusOK, poll)
	b.expect(wire.StatusNotHere, tell(newRecord(alice), unissued))
	eventually(t, "the wake is timed, after its reply", func() bool { return b.metric("beacon_wake_duration_seconds_count") > 0 })
	for series, want := range map[string]float64{
		"beacon_tells_published_total":                          2,
		`beacon_requests_total{command="tell",status="250"}`:    1,
		`beacon_requests_total{command="tell",status="18"}`:     1,
		`beacon_request_duration_seconds_count{command="tell"}`: 2,
		`beacon_request_duration_seconds_count{command="wait"}`: 0,
		`beacon_non_deliveries_total{reason="not_issued"}`:      2,
		"beacon_wake_duration_seconds_count":                    1,
		"beacon_commit_batch_writes_sum":                        1,
	} {
		equal(t, series, b.metric(series), want)
	}
}

func TestNonDeliveriesSayWhyEachRecipientGotNothingAndAreBounded(t *testing.T) {
	b := run(t, Options{Engine: EngineOptions{MaxTellsPerMailbox: 1}})
	taken := b.send(bob, 1)[0].GUID()
	b.send(carol, 1)
	b.expect(wire.StatusLimited, tell(qmail.SampleRecord(taken, dave, 1), unissued, bob, carol, alice))
	b.wantNonDeliveries("35.40@bit not_issued", "2@bit other_sender", "3@bit at_quota")
	if n := b.NonDeliveries()[2]; n.Sender != dave || n.GUID != taken || time.Since(n.Time) > testTimeout {
		t.Errorf("the entry is %+v", n)
	}

	const more = keptNonDeliveries + 10
	for serial := range qmail.Serial(more) {
		b.noteNonDelivery(newRecord(alice), miss{to: box(serial), why: reasonNotIssued})
	}
	kept := b.NonDeliveries()
	equal(t, "the number kept", len(kept), keptNonDeliveries)
	equal(t, "the oldest entry, which is another sender's", kept[0].Recipient, unissued)
	equal(t, "the oldest entry of the flood", kept[3].Recipient, box(13))
	equal(t, "the newest entry", kept[keptNonDeliveries-1].Recipient, box(more-1))
	equal(t, "the count", b.NonDeliveryCounts()["not_issued"], more+1)
}
