package member

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine/cluster/member/internal/forward"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/qmail"
)

// This file turns writes and their results into the form in which they travel, and back, in the order
// of a round trip.

// requestFor makes a barrier a write of no acks. A write that names no generation of keys gets the current one.
func requestFor(w *commit.Write, current commit.KeyGeneration) forward.Write {
	keys := forward.Generation(cmp.Or(w.CheckedUnder, current))
	if w.IsPublication() {
		p := &w.Publication
		return forward.Write{CheckedUnder: keys, Record: p.Record, To: p.To, Preview: p.Preview, FileTime: p.FileTime}
	}
	a := &w.Acknowledgement
	return forward.Write{CheckedUnder: keys, Mailbox: a.Mailbox, Device: a.Device, Acks: a.Acks}
}

func writeFor(sent forward.Write, routing commit.Routing) commit.Write {
	w := commit.Write{
		Publication:     commit.Publication{Record: sent.Record, To: sent.To, Preview: sent.Preview, FileTime: sent.FileTime},
		Acknowledgement: commit.Acknowledgement{Mailbox: sent.Mailbox, Device: sent.Device, Acks: sent.Acks},
		CheckedUnder:    commit.KeyGeneration(sent.CheckedUnder),
	}
	routing.Barrier = sent.Record == nil && len(sent.Acks) == 0
	*commit.RoutingOf(&w) = routing
	return w
}

func encodeResults(writes []commit.Write) []byte {
	var b []byte
	for i := range writes {
		b = resultOf(&writes[i]).Append(b)
	}
	return b
}

func resultOf(w *commit.Write) forward.Result {
	switch {
	case errors.Is(w.Err, errNotDecided):
		return forward.Result{Code: forward.NotDecided}
	case errors.Is(w.Err, commit.ErrKeysChanged):
		return forward.Result{Code: forward.KeysChanged}
	case errors.Is(w.Err, commit.ErrBusy):
		return forward.Result{Code: forward.Busy}
	case errors.Is(w.Err, datadir.ErrDisk):
		return forward.Result{Code: forward.Disk}
	case w.Err != nil:
		return forward.Result{Code: forward.Failed}
	case !w.IsPublication():
		return forward.Result{Code: forward.Done, Values: appendAs[byte](nil, w.AckResults)}
	case slices.Contains(w.Outcomes, commit.OverShare):
		return forward.Result{Code: forward.OverShare, Values: appendAs[byte](nil, w.Outcomes)}
	default:
		return forward.Result{Code: forward.Done, Values: appendAs[byte](nil, w.Outcomes)}
	}
}

var (
	errFailedThere  = fmt.Errorf("%w: the write failed on the active node, whose log says why", commit.ErrCluster)
	errNewerOutcome = fmt.Errorf("%w: the active node is of a newer version, and its answer is unknown here", commit.ErrCluster)
)

// takeResult sets the write's outcomes or ack results, or returns its error.
func takeResult(w *commit.Write, result forward.Result) error {
	w.Outcomes = w.Outcomes[:0]
	w.AckResults = w.AckResults[:0]
	switch result.Code {
	case forward.Done, forward.OverShare:
		return takeValues(w, result.Values)
	case forward.NotDecided:
		return errNotDecided
	case forward.KeysChanged:
		if w.CheckedUnder == 0 {
			return errNotDecided // It depends on no key, so it goes again under the new generation.
		}
		return commit.ErrKeysChanged
	case forward.Busy:
		return commit.ErrBusy
	case forward.Disk:
		return fmt.Errorf("on the active node, %w", datadir.ErrDisk)
	default:
		return errFailedThere
	}
}

func takeValues(w *commit.Write, values []byte) error {
	if !w.IsPublication() {
		if len(values) != len(w.Acknowledgement.Acks) {
			return errFailedThere
		}
		w.AckResults = appendAs[qmail.AckResult](w.AckResults, values)
		return nil
	}
	if len(values) != len(w.Publication.To) {
		return errFailedThere
	}
	if commit.Outcome(slices.Max(values)) > commit.LastOutcome {
		return errNewerOutcome
	}
	w.Outcomes = appendAs[commit.Outcome](w.Outcomes, values)
	return nil
}

// appendAs converts between outcomes or ack results and the bytes that stand for them.
func appendAs[To, From ~uint8](to []To, from []From) []To {
	for _, value := range from {
		to = append(to, To(value))
	}
	return to
}
