package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// freePolls is how many polls in a row may achieve nothing before the next is delayed. A sound
// beacon never gets there; one that will not park, or expires every cursor, must not make us spin.
const freePolls = 3

// shortestCutOff is the least silence after which a closed connection may be a proxy's doing.
const shortestCutOff = 100 * time.Millisecond

// pacer delays polls once too many in a row have achieved nothing.
type pacer struct {
	fruitless int
	pauses    *backoff.ExponentialBackOff
}

func (p *pacer) wait(ctx context.Context) error {
	if p.fruitless <= freePolls {
		return nil
	}
	return sleep(ctx, p.pauses.NextBackOff())
}

func (p *pacer) reset() {
	p.fruitless = 0
	p.pauses.Reset()
}

// poll follows a beacon with wait and ack. The first wait never parks, so acks left from an earlier
// session go out promptly, yet only once the beacon has accepted the cursor they came with.
func (f *follower) poll(ctx context.Context, info wire.Info) error {
	pace := &pacer{pauses: newBackoff(2 * firstBackoff)}
	upToDate := false
	for {
		if err := pace.wait(ctx); err != nil {
			return err
		}
		result, err := f.pollOnce(ctx, info, upToDate)
		if err != nil {
			return err
		}
		switch {
		case result.fruitful:
			pace.reset()
		case upToDate, result.startedOver:
			pace.fruitless++
		}
		upToDate = result.upToDate
		if upToDate {
			f.caughtUp()
			if f.once {
				return nil
			}
		}
	}
}

// pollResult is what one wait achieved.
type pollResult struct {
	startedOver bool // The beacon did not know the cursor.
	fruitful    bool // The cursor moved on, or the wait was parked for a fair time.
	upToDate    bool // The beacon has nothing more to list.
}

// pollOnce sends one wait, and takes its page.
func (f *follower) pollOnce(ctx context.Context, info wire.Info, park bool) (pollResult, error) {
	fullHold := cmp.Or(f.Hold, defaultHold)
	if info.MaxHold > 0 {
		fullHold = min(fullHold, info.MaxHold)
	}
	w := wire.Wait{
		Cursor:    f.position.Cursor,
		NoPark:    !park,
		MaxHold:   f.hold.of(fullHold),
		HideAcked: f.Device != nil && !f.position.Recovering,
	}
	sent := time.Now()
	page, cutOff, err := f.fetch(ctx, w, info.Sweep)
	hadCursor := !w.Cursor.IsZero()
	cursorUnknown := page.CursorExpired || hasStatus(err, wire.StatusBadField, wire.StatusNotHere)
	if hadCursor && cursorUnknown {
		return pollResult{startedOver: true}, f.startOver()
	}
	if err != nil {
		return pollResult{}, err
	}
	heldToTheEnd := !cutOff && len(page.Entries) == 0 && time.Since(sent) >= w.MaxHold
	if heldToTheEnd {
		f.hold.succeeded(fullHold)
	}
	if err := f.take(ctx, &page, info); err != nil {
		return pollResult{}, err
	}
	if hadCursor {
		f.clear(EventCursorExpired)
	}
	// A page from the zero cursor is no progress: a beacon that expires every cursor lists it each time.
	movedOn := hadCursor && len(page.Entries) > 0
	wasParked := park && (cutOff || time.Since(sent) >= w.MaxHold/2)
	return pollResult{fruitful: movedOn || wasParked, upToDate: !page.Truncated()}, nil
}

// fetch sends a wait, and works round a link that cannot bear it. A page that breaks off is asked
// for again, smaller. A parked wait that ends in silence is repeated without parking: if the beacon
// answers that, something on the way cuts off silent connections, and later holds are shorter.
func (f *follower) fetch(ctx context.Context, w wire.Wait, sweep time.Duration) (page wire.Page, cutOff bool, err error) {
	var silence time.Duration // How long a parked wait lasted before it was cut off.
	for {
		w.MaxRecords = f.pageSize.value
		page, err := f.beacon.wait(ctx, f.device, w, sweep)
		if err == nil {
			if page.Truncated() {
				f.pageSize.succeeded(wire.MaxPageEntries)
			}
			if silence > 0 {
				f.shortenHolds(min(silence, w.MaxHold))
			}
			return page, silence > 0, nil
		}
		broken, ok := errors.AsType[*brokenExchange](err)
		if !ok {
			return wire.Page{}, false, err
		}
		endedInSilence := !w.NoPark && !broken.replyBegan && broken.took >= shortestCutOff
		if endedInSilence {
			silence = broken.took
			w.NoPark = true
			f.beacon.closeIdle() // They have been silent too.
			continue
		}
		shrunk := f.shrinkPages()
		if !shrunk || !broken.replyBegan {
			return wire.Page{}, false, err
		}
	}
}

// shortenHolds keeps later holds to half of one that was too long, in whole seconds.
func (f *follower) shortenHolds(tooLong time.Duration) {
	half := (tooLong / 2).Truncate(time.Second)
	f.hold.lower(max(half, time.Second))
	f.report(Event{Kind: EventCutOff})
}

// shrinkPages reports whether pages could get smaller.
func (f *follower) shrinkPages() bool {
	size := f.pageSize.of(wire.MaxPageEntries)
	f.pageSize.lower(max(size/4, 1))
	return size > 1
}

// startOver answers a cursor that the beacon no longer knows. Its versions may now stand for other
// bytes, so the acks owed are dropped, and so is the page, which those acks may have thinned.
func (f *follower) startOver() error {
	if _, err := f.commit(nil, Position{Recovering: true}); err != nil {
		return err
	}
	f.report(Event{Kind: EventCursorExpired})
	return nil
}

// take commits a page and then acks it. Under a random id it acks nothing, and drops any acks that
// the store still owes: they would hide mail from a device that chose the same id.
func (f *follower) take(ctx context.Context, page *wire.Page, info wire.Info) error {
	acking := f.Device != nil && info.Commands.Has(wire.CommandAck)
	next := Position{
		Cursor:     page.Next,
		Recovering: f.position.Recovering && (page.Truncated() || page.Next.IsZero()),
	}
	if acking {
		next.Acks = slices.Clone(f.position.Acks)
	}
	tells := make([]Tell, len(page.Entries))
	acked := map[qmail.GUID]qmail.Record{}
	for i, e := range page.Entries {
		tells[i] = Tell{Record: e.Record, Beacon: f.beacon.Server().RAIDA, Version: e.Version, Published: e.Published}
		if e.Acked {
			acked[e.Record.GUID()] = e.Record
		} else if acking {
			next.Acks = append(next.Acks, qmail.Ack{GUID: e.Record.GUID(), Version: e.Version})
		}
	}
	added, err := f.commit(tells, next)
	if err != nil {
		return err
	}
	if !acking {
		return nil
	}
	wasAcked := func(t Tell) bool { return bytes.Equal(acked[t.Record.GUID()], t.Record) }
	if slices.ContainsFunc(added, wasAcked) {
		f.report(Event{Kind: EventSharedDevice})
	}
	return f.ack(ctx, f.pageSize.of(cmp.Or(info.MaxAckEntries, wire.MaxAcks)))
}

// ack sends the acks owed. The results need no action: a Tell that has gone needs no ack, and
// another version is an edit that lies after the cursor.
func (f *follower) ack(ctx context.Context, batchSize int) error {
	for batch := range slices.Chunk(f.position.Acks, batchSize) {
		if _, err := f.beacon.Ack(ctx, f.device, batch...); err != nil {
			if _, broken := errors.AsType[*brokenExchange](err); broken {
				f.shrinkPages()
			}
			return err
		}
	}
	next := f.position
	next.Acks = nil
	_, err := f.commit(nil, next)
	return err
}
