package admin

import (
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Filter selects the events that meet all its conditions. Its zero value has none.
type Filter struct {
	Mailbox *qmail.Mailbox `json:"mailbox,omitempty" jsonschema:"The recipient."`
	Sender  *qmail.Mailbox `json:"sender,omitempty"`
	GUID    *qmail.GUID    `json:"guid,omitempty"`
	Kinds   []Kind         `json:"kind,omitempty" jsonschema:"Such as publication or ack. It can be repeated."`
	Since   time.Time      `json:"since,omitzero"`
	Until   time.Time      `json:"until,omitzero" jsonschema:"Only events before this."`
}

// Matches looks at every event, since the wall clock may have been set back.
func (f *Filter) Matches(ev *engine.Event) bool {
	switch {
	case len(f.Kinds) > 0 && !slices.Contains(f.Kinds, Kind(ev.Kind)):
		return false
	case !f.Since.IsZero() && ev.Time.Before(f.Since):
		return false
	case !f.Until.IsZero() && !ev.Time.Before(f.Until):
		return false
	case f.Mailbox != nil && !concernsMailbox(ev, *f.Mailbox):
		return false
	case f.Sender != nil && !concernsSender(ev, *f.Sender):
		return false
	case f.GUID != nil && !concernsTell(ev, *f.GUID):
		return false
	default:
		return true
	}
}

func concernsMailbox(ev *engine.Event, m qmail.Mailbox) bool {
	switch ev.Kind {
	case engine.PublicationEvent:
		return slices.ContainsFunc(ev.Deliveries, func(d engine.Delivery) bool { return d.Mailbox == m })
	case engine.AckEvent, engine.RetirementEvent, engine.PurgeEvent:
		return ev.Mailbox == m
	case engine.BlockEvent, engine.UnblockEvent:
		return slices.ContainsFunc(ev.Blocks, func(b engine.Block) bool { return b.To != nil && *b.To == m })
	}
	return false
}

func concernsSender(ev *engine.Event, sender qmail.Mailbox) bool {
	switch ev.Kind {
	case engine.PublicationEvent:
		return ev.Record.Sender() == sender
	case engine.BlockEvent, engine.UnblockEvent:
		return slices.ContainsFunc(ev.Blocks, func(b engine.Block) bool { return b.Sender == sender })
	}
	return false
}

func concernsTell(ev *engine.Event, guid qmail.GUID) bool {
	switch ev.Kind {
	case engine.PublicationEvent:
		return ev.Record.GUID() == guid
	case engine.AckEvent:
		return slices.ContainsFunc(ev.Acks, func(a engine.AckedTell) bool { return a.GUID == guid })
	case engine.PurgeEvent:
		return slices.ContainsFunc(ev.Purged, func(t engine.PurgedTell) bool { return t.GUID == guid })
	}
	return false
}
