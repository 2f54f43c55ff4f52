package fuzz

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/fuzz/internal/history"
	"github.com/beacon/beacon/qmail"
)

// The start after a repair removes the member's log, and fetches it again. Each round crashes that one
// file operation later, until a start gets through.
func TestRepairOfAMemberSurvivesACrashAtAnyFileOperation(t *testing.T) {
	for _, fault := range []disk.Fault{disk.Kill, disk.PowerLoss} {
		t.Run(string(fault), func(t *testing.T) {
			inCluster(t, 1, func(s *clusterSim) {
				active, mended := s.members[0], s.members[1]
				active.boot()
				time.Sleep(time.Second)
				for i := range 200 {
					must(s.t, active.visit(s.users[0]).Tell(qmail.SampleRecord(guid(i), alice, 0)))
				}
				mended.boot()
				time.Sleep(2 * time.Second)

				operations := 0
				for mended.repairWithCrash(fault, operations) {
					when := fmt.Sprintf("after a crash at operation %d", operations)
					e := mended.run().engine
					if e == nil || e.Stats().Refusal != nil || e.Stats().Tells != 200 {
						s.t.Fatalf("the member does not serve all Tells %s", when)
					}
					operations++
				}
				if operations < 10 {
					s.t.Fatalf("a repair took only %d operations, so it cannot have replaced the log", operations)
				}
				s.halt()
				must(s.t, history.LogsAgree(active.log(), mended.log()))
			})
		})
	}
}

// repairWithCrash has a fault befall a change to the log or the identity, after some others. It reports
// whether the start came that far.
func (m *member) repairWithCrash(fault disk.Fault, others int) bool {
	m.halt()
	r := m.newRun(nil)
	segment := path.Join(logDir, slices.Max(slices.Collect(maps.Keys(m.log()))))
	must(m.t, engine.Repair(m.t.Context(), dataDir, m.options(r), []*engine.Damage{{File: segment, To: 1}}))

	var seen atomic.Int64
	m.disk.Inject(func(op disk.Op) disk.Fault {
		isChange := op.Kind != disk.Look && op.Kind != disk.Read
		matters := strings.HasPrefix(op.Path, logDir) || strings.Contains(op.Path, "STORE")
		if isChange && matters && m.run().engine == nil && seen.Add(1) == int64(others)+1 {
			return fault
		}
		return disk.None
	})
	m.boot()
	time.Sleep(3 * time.Second)
	m.disk.Inject(nil)
	return seen.Load() > int64(others)
}
