package forward

// Each of the operator's changes is a request by itself, and gets one result:
//
//	retention:  | 3 | by option (1) | nanoseconds (8) |
//	retirement: | 5 | mailbox | device (1) |
//	purge:      | 6 | mailbox | continues (1) | up to (8) | for each: GUID (16), offset (8) |
//	blocking:   | 7 | for each: sender, has a recipient (1), the recipient if so |
//	unblocking: | 8 | the same |
//	reset:      | 9 |
//
// The values of the result are what the change counts, unless that is zero, or else the text of its error.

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
	case commit.Blocking:
		return appendBlocks(append(b, blockingKind), c)
	case commit.Unblocking:
		return appendBlocks(append(b, unblockingKind), c)
	case commit.CursorReset:
		return append(b, resetKind)
	}
	panic(fmt.Sprintf("forward: a %T has no form to travel in", change))
}

func appendPurge(b []byte, p commit.Purge) []byte {
	b = p.Mailbox.Append(b)
	b = binread.AppendBool(b, p.Continues)
	b = binary.BigEndian.AppendUint64(b, uint64(p.UpTo))
	for _, tell := range p.Tells {
		b = append(b, tell.GUID[:]...)
		b = binary.BigEndian.AppendUint64(b, uint64(tell.Publication))
	}
	return b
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

func parsePurge(r *binread.Reader) commit.Purge {
	var p commit.Purge
	p.Mailbox = r.Mailbox()
	p.Continues = r.Bool()
	p.UpTo = event.Offset(r.Uint64())
	for r.Len() > 0 {
		var tell event.PurgedTell
		tell.GUID = r.GUID()
		tell.Publication = event.Offset(r.Uint64())
		p.Tells = append(p.Tells, tell)
	}
	return p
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
func ChangeResult(count int, err error) Result {
	if err == nil && count == 0 {
		return Result{Code: Done}
	}
	if err == nil {
		return Result{Code: Done, Values: binary.AppendUvarint(nil, uint64(count))}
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
func (r Result) OfChange() (count int, err error) {
	if r.Code == Done {
		counted, _ := binary.Uvarint(r.Values) // It is zero if there are no values.
		return int(counted), nil
	}
	failure := remoteError{text: string(r.Values)}
	for _, known := range changeErrors {
		if r.Code == known.code {
			failure.is = known.err
		}
	}
	return 0, failure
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
