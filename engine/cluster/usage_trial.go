package cluster

// Finding max_file_store by trial
//
// JetStream checks a stream's max_bytes against the storage of the server that leads it, before it
// looks at the rest of an update. So an update that it must refuse anyway shows, by the reason that
// it gives, whether so many bytes would fit. Nothing changes, for two reasons of which one would do:
// the update names servers that do not exist, and it claims a subject of the keys' bucket. And it never
// asks for fewer bytes than the journal has.

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
)

const (
	// trialStep is the ratio of one size that is tried to the next, and so the precision of the result.
	trialStep = 1.01
	// trialSteps of them reach 2^60 bytes.
	trialSteps = 4180

	// noServersTag is a tag that no server has.
	noServersTag = "beacon-only-asks-for-the-storage-limit"

	codeNoStorage jetstream.ErrorCode = 10047
)

// trial remembers the most steps that would fit, or zero before its first result.
type trial struct{ steps int }

// limitBelow is journal.Unlimited if the trial has met only the account's limit, which is known exactly.
func (t *trial) limitBelow(accountLimit int64) int64 {
	if t.steps == 0 || sizeAtStep(t.steps+1) > accountLimit {
		return journal.Unlimited
	}
	return sizeAtStep(t.steps)
}

// run bisects for the last step that fits. If that is still the one before, it asks only twice.
func (t *trial) run(ctx context.Context, s *stream, info *jetstream.StreamInfo) error {
	good, bad := stepAtSize(info.State.Bytes), trialSteps
	for bad-good > 1 {
		step := (good + bad) / 2
		switch {
		case good < t.steps && t.steps < bad:
			step = t.steps
		case good == t.steps:
			step = t.steps + 1
		}
		fits, err := s.wouldFit(ctx, info.Config, sizeAtStep(step))
		if err != nil {
			return err
		}
		if fits {
			good = step
		} else {
			bad = step
		}
	}
	t.steps = good
	return nil
}

func sizeAtStep(step int) int64 { return int64(math.Pow(trialStep, float64(step))) }

// stepAtSize rounds down, but not to zero.
func stepAtSize(bytes uint64) int { return int(math.Log(float64(bytes+2)) / math.Log(trialStep)) }

func (s *stream) wouldFit(ctx context.Context, config jetstream.StreamConfig, bytes int64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	config.MaxBytes = bytes
	config.Placement = &jetstream.Placement{Tags: []string{noServersTag}}
	config.Subjects = append(slices.Clone(config.Subjects), "$KV."+s.names.stream()+".trial")
	_, err := s.cluster.js().UpdateStream(ctx, config)
	switch codeOf(err) {
	case codeOverlap, codeNoPeers:
		return true, nil
	case codeNoStorage:
		return false, nil
	default:
		return false, errors.Join(errors.New("JetStream does not say what would fit"), err)
	}
}
