package client

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// freePolls is how many polls in a row may achieve nothing before the next is delayed. A sound
// beacon never gets there; one that will not park, or expires every cursor, must not make us spin.
const freePolls = 3

// poll follows a beacon with wait and ack. The first wait never parks, so acks left from an earlier
// session go out promptly, yet only once the beacon has vouched for the cursor they came with.
func (f *follower) poll(ctx context.Context, info wire.Info) error {
	hold := cmp.Or(f.Hold, DefaultHold)
	if info.MaxHold > 0 {
		hold = min(hold, info.MaxHold)
	}
	for park, fruitless := false, 0; ; {
		if fruitless > freePolls {
			if err := backOff(ctx, fruitless-freePolls); err != nil {
				return err
			}
		}
		from, sent := f.position.Cursor, time.Now()
		page, err := f.beacon.wait(ctx, f.device, wire.Wait{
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
		if err := f.take(ctx, &page, info); err != nil {
			return err
		}
		if len(page.Entries) > 0 && !from.IsZero() || park && time.Since(sent) >= hold/2 {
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

// startOver answers a cursor that the beacon no longer knows. Its versions may now stand for other
// bytes, so the acks owed are dropped, and so is the page, which those acks may have thinned.
func (f *follower) startOver() error {
	if _, err := f.commit(nil, Position{Recovering: true}); err != nil {
		return err
	}
	f.report(Event{Kind: EventCursorExpired})
	return nil
}

// take commits a page and then acks it.
func (f *follower) take(ctx context.Context, page *wire.Page, info wire.Info) error {
	next := Position{
		Cursor:     page.Next,
		Acks:       slices.Clone(f.position.Acks),
		Recovering: f.position.Recovering && (page.Truncated() || page.Next.IsZero()),
	}
	tells := make([]Tell, len(page.Entries))
	acked := map[qmail.GUID]qmail.Record{}
	for i, e := range page.Entries {
		tells[i] = Tell{Record: e.Record, Beacon: f.beacon.server.RAIDA, Version: e.Version, Published: e.Published}
		if e.Acked {
			acked[e.Record.GUID()] = e.Record
		} else if info.Commands.Has(wire.CommandAck) {
			next.Acks = append(next.Acks, qmail.Ack{GUID: e.Record.GUID(), Version: e.Version})
		}
	}
	added, err := f.commit(tells, next)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(added, func(t Tell) bool { return bytes.Equal(acked[t.Record.GUID()], t.Record) }) {
		f.report(Event{Kind: EventSharedDevice})
	}
	if !info.Commands.Has(wire.CommandAck) {
		return nil
	}
	return f.ack(ctx, cmp.Or(info.MaxAckEntries, wire.MaxAcks))
}

// ack sends the acks owed. The results need no action: a Tell that has gone needs no ack, and
// another version is an edit that lies after the cursor.
func (f *follower) ack(ctx context.Context, batchSize int) error {
	for batch := range slices.Chunk(f.position.Acks, batchSize) {
		if _, err := f.beacon.Ack(ctx, f.device, batch...); err != nil {
			return err
		}
	}
	next := f.position
	next.Acks = nil
	_, err := f.commit(nil, next)
	return err
}
