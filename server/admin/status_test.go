package admin

import (
	"slices"
	"testing"

	"github.com/beacon/beacon/server"
)

func TestProblemsOfAllNodesAreListedOnceAndWorstFirst(t *testing.T) {
	flapping := server.Problem{Name: "BeaconClusterFlapping", Severity: server.SeverityWarning, Text: "It flaps."}
	flood := server.Problem{Name: "BeaconFlood", Severity: server.SeverityWarning, Text: "66@bit floods."}
	refusing := server.Problem{Name: "BeaconRefusingTells", Severity: server.SeverityCritical, Text: "It refuses."}
	all := answers{given: []answer{
		{Node: "a", Problems: []server.Problem{flapping}},
		{Node: "b", Problems: []server.Problem{flapping, flood}},
		{Node: "c", Problems: []server.Problem{refusing, flapping}},
	}}
	var got []string
	for _, p := range all.problems() {
		got = append(got, p.Text)
	}
	if want := []string{"On the node c: It refuses.", "It flaps.", "On the node b: 66@bit floods."}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
