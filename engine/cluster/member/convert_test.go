package member

import (
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/member/internal/forward"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
)

func TestStandbyNeverTakesAnOutcomeThatItLacksForASkip(t *testing.T) {
	active := TellTo(Bob, NewRecord(Alice))
	active.Outcomes = []engine.Outcome{engine.OverShare}
	result := resultOf(active)
	if result.Code <= forward.Failed {
		t.Errorf("a standby without OverShare knows the code %d, and would go by the outcome", result.Code)
	}
	standby := TellTo(Bob, NewRecord(Alice))
	Must(t, takeResult(standby, result))
	Equal(t, "the outcome on a standby that has it", standby.Outcomes[0], engine.OverShare)

	unknown := forward.Result{Code: forward.Done, Values: []byte{byte(commit.LastOutcome + 1)}}
	WantErr(t, takeResult(standby, unknown), commit.ErrCluster)
}
