package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// answerWithName has a node answer with its name and the question.
func (n *node) answerWithName() {
	n.cluster.AnswerQuestions(func(question []byte) []byte { return fmt.Appendf(nil, "%s: %s", n.cluster.NodeName(), question) })
}

func (n *node) getsAnswers(t *testing.T, want Answers) {
	t.Helper()
	slices.Sort(want.Silent)
	eventually(t, func() error {
		got, err := n.cluster.AskNodes(t.Context(), []byte("who?"))
		if err == nil && (!maps.EqualFunc(got.ByNode, want.ByNode, bytes.Equal) || !slices.Equal(got.Silent, want.Silent)) {
			return fmt.Errorf("the answers are %.100q and %q are silent, want %.100q and %q", got.ByNode, got.Silent, want.ByNode, want.Silent)
		}
		return err
	})
}

func TestEachOtherMemberAnswersOrIsNamedAsSilent(t *testing.T) {
	nodes := threeNodes(t, named(t))
	asker, second, third := nodes[0], nodes[1], nodes[2]
	asker.answerWithName()
	second.answerWithName()
	byNode := map[string][]byte{second.dir: []byte(second.dir + ": who?")}
	asker.getsAnswers(t, Answers{ByNode: byNode, Silent: []string{third.dir}})

	third.cluster.AnswerQuestions(func([]byte) []byte { return nil })
	byNode[third.dir] = nil
	asker.getsAnswers(t, Answers{ByNode: byNode})

	asker.awaitWellCluster(t)
	second.stop(t)
	delete(byNode, second.dir)
	asker.getsAnswers(t, Answers{ByNode: byNode, Silent: []string{second.dir}})
}

// awaitWellCluster returns once the journal lists every running node as a member.
func (n *node) awaitWellCluster(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		status, err := n.cluster.Status(t.Context())
		if err == nil && len(status.Problems) > 0 {
			return fmt.Errorf("the problems are %q", status.Problems)
		}
		return err
	})
}

func TestQuestionsAndAnswersHaveTheirLimits(t *testing.T) {
	o := named(t)
	_, err := connect(t, o).AskNodes(t.Context(), nil)
	wantErr(t, err, errNotOpen)
	asker, other := twoNodes(t, o)
	_, err = asker.cluster.AskNodes(t.Context(), make([]byte, MaxQuestion+1))
	refused(t, err, "may have")

	other.cluster.AnswerQuestions(func([]byte) []byte { return make([]byte, MaxAnswer) })
	asker.getsAnswers(t, Answers{ByNode: map[string][]byte{other.dir: make([]byte, MaxAnswer)}})
	other.cluster.AnswerQuestions(func([]byte) []byte { return make([]byte, MaxAnswer+1) })
	asker.getsAnswers(t, Answers{Silent: []string{other.dir}})

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = asker.cluster.AskNodes(cancelled, nil)
	wantErr(t, err, context.Canceled)
}

func TestStuckAnswersAreBoundedAndHoldUpNoTell(t *testing.T) {
	asker, stuck := twoNodes(t, named(t))
	stuck.answerWithName()
	answered := Answers{ByNode: map[string][]byte{stuck.dir: []byte(stuck.dir + ": who?")}}
	asker.getsAnswers(t, answered)
	var calls atomic.Int32
	unstuck := make(chan struct{})
	stuck.cluster.AnswerQuestions(func([]byte) []byte {
		calls.Add(1)
		<-unstuck
		return nil
	})

	var askers sync.WaitGroup
	for range maxHeldQuestions + 10 {
		askers.Go(func() {
			answers, err := asker.cluster.AskNodes(t.Context(), nil)
			if err != nil || !slices.Equal(answers.Silent, []string{stuck.dir}) {
				t.Errorf("the answers are %v: %v", answers, err)
			}
		})
	}
	askers.Wait()
	eventually(t, func() error {
		if calls.Load() == 0 {
			return errors.New("no question has arrived")
		}
		return nil
	})
	send(t, stuck.Engine)
	if calls.Load() > maxAnswering {
		t.Errorf("%d questions are being answered at once", calls.Load())
	}

	close(unstuck)
	stuck.answerWithName()
	asker.getsAnswers(t, answered)
}
