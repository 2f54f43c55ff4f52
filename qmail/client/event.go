package client

import (
	"fmt"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// EventKind says what a listener noticed. Its values are fit for logs and JSON.
type EventKind string

// The kinds of Event.
const (
	// EventCaughtUp means that the beacon holds no more mail, at the start or after a failure.
	EventCaughtUp EventKind = "caught_up"
	// EventHealth follows each beacon_status that is answered, and carries Info.
	EventHealth EventKind = "health"
	// EventUnreachable means that the beacon does not answer, so mail may be waiting there.
	EventUnreachable EventKind = "unreachable"
	// EventFailed means that the beacon refused a command or sent a malformed reply.
	EventFailed EventKind = "failed"
	// EventFallback means that the beacon lacks group 22, and is followed with Ping and Peek.
	EventFallback EventKind = "fallback"
	// EventNoFallback means that a beacon beyond loopback refuses group 22, and Listener.Fallback
	// is not set. Mail may be waiting there, and group 22 is tried again.
	EventNoFallback EventKind = "no_fallback"
	// EventClockSkew means that the beacon's clock and ours differ by Skew, more than a minute.
	EventClockSkew EventKind = "clock_skew"
	// EventCursorExpired means that the mailbox is being read again from its oldest Tell.
	EventCursorExpired EventKind = "cursor_expired"
	// EventSharedDevice means that a Tell that we never had was already acked under Listener.Device.
	EventSharedDevice EventKind = "shared_device"
	// EventCutOff means that something on the way to a healthy beacon ends silent connections, so
	// polls are now held for less time.
	EventCutOff EventKind = "cut_off"
	// EventOverflow means that Peek cannot list some Tells, as too many share one timestamp.
	EventOverflow EventKind = "overflow"
)

// Event is news about a beacon. A lasting condition is reported when it starts, not repeatedly.
type Event struct {
	Kind   EventKind
	Server Server
	Device qmail.Device  // The id that the listener uses.
	Err    error         // For EventUnreachable, EventFailed and EventNoFallback.
	Info   wire.Info     // For EventHealth.
	Skew   time.Duration // For EventClockSkew: how far the beacon's clock is ahead.
}

// String says it in a sentence.
func (e Event) String() string {
	switch e.Kind {
	case EventCaughtUp:
		return fmt.Sprintf("up to date with %s as device %d", e.Server, e.Device)
	case EventHealth:
		return fmt.Sprintf("%s is up and holds %d Tells for this mailbox", e.Server, e.Info.Retained)
	case EventUnreachable, EventFailed, EventNoFallback:
		return fmt.Sprintf("%v. Mail may be waiting there; still trying", e.Err)
	case EventFallback:
		return fmt.Sprintf("%s has no wait command, so it is followed with Ping and Peek, which are slower and give the key to anybody who sees them", e.Server)
	case EventClockSkew:
		direction := "ahead of"
		if e.Skew < 0 {
			direction = "behind"
		}
		return fmt.Sprintf("the clock of %s is %s %s this machine's; no mail is lost, but check both clocks", e.Server, e.Skew.Abs().Round(time.Second), direction)
	case EventCursorExpired:
		return fmt.Sprintf("%s answered cursor_expired, as after an expiry, a rebuild or a restore; reading again from its oldest Tell and skipping those already here", e.Server)
	case EventSharedDevice:
		return fmt.Sprintf("%s says that device %d already acked a Tell that is new here, so an earlier inbox or another device has used that id; give each device an id of its own, or its acks hide mail from this one", e.Server, e.Device)
	case EventCutOff:
		return fmt.Sprintf("%s is up, but a parked poll was cut off on the way, as by a proxy's idle timeout; no mail is lost, and polls are now held for less time", e.Server)
	case EventOverflow:
		return fmt.Sprintf("%s holds more Tells with one timestamp than Peek can list, so some are out of reach until it supports wait", e.Server)
	}
	return string(e.Kind)
}
