package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// freePolls is how many polls in a row may achieve nothing before the next is delayed. A sound
// beacon never gets there; one that will not park, or expires every cursor, must not make us spin.
const freePolls = 3

// shortestCutOff is the least silence after which a closed connection may be a proxy's doing.
const shortestCutOff = 100 * time.Millisecond

// poll follows a beacon with wait and ack. The first wait never parks, so acks left from an earlier
// session go out promptly, yet only once the beacon has vouched for the cursor they came with.
func (f *follower) poll(ctx context.Context, info wire.Info) error {
	fullHold := cmp.Or(f.Hold, DefaultHold)
	if info.MaxHold > 0 {
		fullHold = min(fullHold, info.MaxHold)
	}
	for park, fruitless := false, 0; ; {
		if fruitless > freePolls {
			if err := backOff(ctx, fruitless-freePolls); err != nil {
				return err
			}
		}
		from, hold, sent := f.position.Cursor, f.hold.of(fullHold), time.Now()
		page, cutOff, err := f.fetch(ctx, wire.Wait{
			Cursor: from, NoPark: !park, MaxHold: hold, HideAcked: f.Device != nil && !f.position.Recovering,
		}, info.Sweep)
		if !from.IsZero() && (page.CursorExpired || hasStatus(err, wire.StatusBadField, wire.StatusNotHere)) {
			if err := f.startOver(); err != nil {
				return err
			}
			park, fruitless = false, fruitless+1
			continue
		}
		if err != nil {
			return err
		}
		if !cutOff && len(page.Entries) == 0 && time.Since(sent) >= hold {
			f.hold.succeeded(fullHold)
		}
		if err := f.take(ctx, &page, info); err != nil {
			return err
		}
		if len(page.Entries) > 0 && !from.IsZero() || park && (time.Since(sent) >= hold/2 || cutOff) {
			fruitless = 0
		} else if park {
			fruitless++
		}
		if !from.IsZero() {
			f.clear(EventCursorExpired)
		}
		if park = !page.Truncated(); park {
			if f.caughtUp(); f.once {
				return nil
			}
		}
	}
}

// fetch sends a wait, and works round a link that cannot bear it. A page that breaks off is asked
// for again, smaller. A parked wait that ends in silence is repeated without parking: if the beacon
// answers that, something on the way cuts off silent connections, and later holds are shorter.
func (f *follower) fetch(ctx context.Context, w wire.Wait, sweep time.Duration) (page wire.Page, cutOff bool, err error) {
	var silence time.Duration
	for {
		w.MaxRecords = f.pageSize.value
		page, err = f.beacon.wait(ctx, f.device, w, sweep)
		broken, ok := errors.AsType[*brokenExchange](err)
		if !ok {
			break
		}
		if !w.NoPark && !broken.replyBegan && broken.took >= shortestCutOff {
			silence, w.NoPark = broken.took, true
			_ = f.beacon.closeIdle() // They have been silent too.
		} else if shrunk := f.shrinkPages(); !shrunk || !broken.replyBegan {
			break
		}
	}
	if err != nil {
		return page, false, err
	}
	if page.Truncated() {
		f.pageSize.succeeded(wire.MaxPageEntries)
	}
	if silence > 0 {
		f.hold.lower(max((min(silence, w.MaxHold) / 2).Truncate(time.Second), time.Second))
		f.report(Event{Kind: EventCutOff})
	}
	return page, silence > 0, nil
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
		tells[i] = Tell{Record: e.Record, Beacon: f.beacon.server.RAIDA, Version: e.Version, Published: e.Published}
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
	if slices.ContainsFunc(added, func(t Tell) bool { return bytes.Equal(acked[t.Record.GUID()], t.Record) }) {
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
