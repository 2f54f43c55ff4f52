package forward

// Each of the operator's changes is a request by itself, and gets one result:
//
//	retention:  | 3 | by option (1) | nanoseconds (8) |
//	retirement: | 5 | mailbox | device (1) |
//	purge:      | 6 | mailbox | continues (1) | up to (8) | for each: GUID (16), offset (8) |
//	blocking:   | 7 | for each: sender, has a recipient (1), the recipient if so |
//	unblocking: | 8 | the same |
//	reset:      | 9 |
//	purges:     | 10 | for each: length (4), then a purge without its kind |
//	unpurge:    | 11 | despite blocks (1) | for each Tell: imported (1), if so its file time (8, 4),
//	                 recipients (1), for each: mailbox, version (4); length (2), record |
//
// The values of the result are the text of the change's error, or else these. Trailing zeros may be left out.
//
//	| count (varint) | purges (varint) | each one's count (varint) | each outcome (1) |

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/qmail"
)

const (
	retentionKind  = 3
	retirementKind = 5
	purgeKind      = 6
	blockingKind   = 7
	unblockingKind = 8
	resetKind      = 9
	purgesKind     = 10
	unpurgeKind    = 11

	maxErrorText = 4096
)

// AppendChange encodes a request.
func AppendChange(b []byte, change commit.Change) []byte {
	switch c := change.(type) {
	case commit.RetentionRequest:
		b = binread.AppendBool(append(b, retentionKind), c.ByOption)
		return binary.BigEndian.AppendUint64(b, uint64(c.To))
	case commit.Retirement:
		b = c.Mailbox.Append(append(b, retirementKind))
		return append(b, byte(c.Device))
	case commit.Purge:
		return appendPurge(append(b, purgeKind), c)
	case commit.Purges:
		return appendPurges(append(b, purgesKind), c)
	case commit.Unpurge:
		return appendUnpurge(append(b, unpurgeKind), c)
	case commit.Blocking:
		return appendBlocks(append(b, blockingKind), c)
	case commit.Unblocking:
		return appendBlocks(append(b, unblockingKind), c)
	case commit.CursorReset:
		return append(b, resetKind)
	}
	panic(fmt.Sprintf("forward: a %T has no form to travel in", change))
}

func appendBlocks(b []byte, blocks []event.Block) []byte {
	for _, block := range blocks {
		b = block.Sender.Append(b)
		b = binread.AppendBool(b, block.To != nil)
		if block.To != nil {
			b = block.To.Append(b)
		}
	}
	return b
}

// ParseChange returns false for any other request.
func ParseChange(b []byte) (commit.Change, bool) {
	r := binread.New(b)
	var change commit.Change
	switch r.Byte() {
	case retentionKind:
		change = parseRetention(&r)
	case retirementKind:
		change = parseRetirement(&r)
	case purgeKind:
		change = parsePurge(&r)
	case purgesKind:
		change = parsePurges(&r)
	case unpurgeKind:
		change = parseUnpurge(&r)
	case blockingKind:
		change = commit.Blocking(parseBlocks(&r))
	case unblockingKind:
		change = commit.Unblocking(parseBlocks(&r))
	case resetKind:
		change = commit.CursorReset{}
	default:
		r.Fail()
	}
	return change, r.Done()
}

func parseRetention(r *binread.Reader) commit.RetentionRequest {
	var request commit.RetentionRequest
	request.ByOption = r.Bool()
	request.To = time.Duration(r.Uint64())
	if request.To <= 0 {
		r.Fail()
	}
	return request
}

func parseRetirement(r *binread.Reader) commit.Retirement {
	var retirement commit.Retirement
	retirement.Mailbox = r.Mailbox()
	retirement.Device = qmail.Device(r.Byte())
	return retirement
}

func parseBlocks(r *binread.Reader) []event.Block {
	var blocks []event.Block
	for r.Len() > 0 {
		block := event.Block{Sender: r.Mailbox()}
		hasRecipient := r.Bool()
		if hasRecipient {
			block.To = new(r.Mailbox())
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// changeErrors are those that errors.Is still finds on the standby.
var changeErrors = []struct {
	code Code
	err  error
}{
	{Disk, datadir.ErrDisk},
	{TooManyBlocks, commit.ErrTooManyBlocks},
	{Failed, commit.ErrCluster},
}

// ChangeResult is the result of a change that was decided, or may have been.
func ChangeResult(done commit.Result, err error) Result {
	if err == nil {
		return Result{Code: Done, Values: appendDone(nil, done)}
	}
	text := []byte(err.Error())
	result := Result{Code: Refused, Values: text[:min(len(text), maxErrorText)]}
	for _, known := range changeErrors {
		if errors.Is(err, known.err) {
			result.Code = known.code
			break
		}
	}
	return result
}

// OfChange returns what ChangeResult was given.
func (r Result) OfChange() (commit.Result, error) {
	if r.Code == Done {
		return parseDone(r.Values)
	}
	failure := remoteError{text: string(r.Values)}
	for _, known := range changeErrors {
		if r.Code == known.code {
			failure.is = known.err
		}
	}
	return commit.Result{}, failure
}

func appendDone(b []byte, done commit.Result) []byte {
	hasDetails := len(done.Removed) > 0 || len(done.Outcomes) > 0
	if done.Count > 0 || hasDetails {
		b = binary.AppendUvarint(b, uint64(done.Count))
	}
	if !hasDetails {
		return b
	}
	b = binary.AppendUvarint(b, uint64(len(done.Removed)))
	for _, removed := range done.Removed {
		b = binary.AppendUvarint(b, uint64(removed))
	}
	for _, outcome := range done.Outcomes {
		b = append(b, byte(outcome))
	}
	return b
}

func parseDone(values []byte) (commit.Result, error) {
	r := binread.New(values)
	var done commit.Result
	var purges uint64
	if r.Len() > 0 {
		done.Count = int(r.Uvarint())
	}
	if r.Len() > 0 {
		purges = r.Uvarint()
	}
	for ; purges > 0 && !r.Failed(); purges-- {
		done.Removed = append(done.Removed, int(r.Uvarint()))
	}
	for r.Len() > 0 {
		done.Outcomes = append(done.Outcomes, commit.Outcome(r.Byte()))
	}
	if r.Failed() {
		return commit.Result{}, errMalformed
	}
	return done, nil
}

// remoteError is the active node's.
type remoteError struct {
	text string
	is   error // It may be nil.
}

func (e remoteError) Error() string {
	return "on the active node, " + e.text
}

func (e remoteError) Unwrap() error { return e.is }
