package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/wire"
)

type statusVerb struct {
	clientFlags
	Device deviceFlag `placeholder:"N" help:"The device whose unacked Tells are counted (default 0)."`
}

func (*statusVerb) Help() string {
	return `Asks every beacon, and fails if any does not answer. Of a cluster, one node must answer.

Examples:

  beacon status --key 00060000000002.key --server 127.0.0.1:50011
  beacon status --key me.bin --server a.example:50011 --server b.example:50014 --device 7 --json`
}

func (v *statusVerb) Run(ctx context.Context) error {
	beacons, err := v.connect(client.Options{})
	if err != nil {
		return err
	}
	defer beacons.close()
	out := v.output()
	return beacons.askEach(ctx, out, func(ctx context.Context, beacon *client.Client) (bool, error) {
		sent := time.Now()
		info, err := beacon.Status(ctx, qmail.Device(v.Device))
		if err != nil {
			return false, err
		}
		return false, out.result(v.line(beacon, info, sent))
	})
}

type statusLine struct {
	Beacon           qmail.RAIDA   `json:"beacon"`
	Address          string        `json:"address"`
	Mailbox          qmail.Mailbox `json:"mailbox"`
	Device           qmail.Device  `json:"device"`
	RoundTripMillis  float64       `json:"round_trip_ms"`
	Commands         []string      `json:"commands"`
	ServerTime       string        `json:"server_time"`
	ClockSkewSeconds int64         `json:"clock_skew_seconds"`
	Retained         int           `json:"retained"`
	Unacked          int           `json:"unacked"`
	NewestCursor     qmail.Cursor  `json:"newest_cursor"`
	MaxHoldSeconds   int64         `json:"max_hold_seconds"`
	SweepSeconds     int64         `json:"sweep_seconds"`
	ParkedPolls      int           `json:"parked_polls"`
	MaxParkedPolls   int           `json:"max_parked_polls"`
	MaxRecords       int           `json:"max_records"`
	MaxAckEntries    int           `json:"max_ack_entries"`
	MaxReplyBytes    int           `json:"max_reply_bytes"`
	RetentionSeconds int64         `json:"retention_seconds"`
	MaxTells         int           `json:"max_tells"`
}

func (v *statusVerb) line(beacon *client.Client, info wire.Info, sent time.Time) statusLine {
	took := time.Since(sent)
	commands := []string{}
	for _, command := range []wire.Command{wire.CommandBeaconStatus, wire.CommandWait, wire.CommandAck} {
		if info.Commands.Has(command) {
			commands = append(commands, command.String())
		}
	}
	return statusLine{
		Beacon: beacon.Server().RAIDA, Address: beacon.Server().Address, Mailbox: beacon.Mailbox(), Device: qmail.Device(v.Device),
		RoundTripMillis: float64(took.Microseconds()) / 1000, Commands: commands,
		ServerTime: jsonTime(info.ServerTime), ClockSkewSeconds: int64(info.ServerTime.Sub(sent.Add(took / 2)).Seconds()),
		Retained: info.Retained, Unacked: info.Unacked, NewestCursor: info.NewestCursor,
		MaxHoldSeconds: int64(info.MaxHold.Seconds()), SweepSeconds: int64(info.Sweep.Seconds()),
		ParkedPolls: info.ParkedPolls, MaxParkedPolls: info.MaxParkedPolls,
		MaxRecords: info.MaxRecords, MaxAckEntries: info.MaxAckEntries, MaxReplyBytes: info.MaxReplyBytes,
		RetentionSeconds: int64(info.Retention.Seconds()), MaxTells: info.MaxTells,
	}
}

func (s statusLine) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "beacon %d at %s is up (%.1f ms)", s.Beacon, s.Address, s.RoundTripMillis)
	for _, row := range [][2]string{
		{"mailbox", s.Mailbox.String()},
		{"retained", fmt.Sprintf("%d of at most %d, each for %s", s.Retained, s.MaxTells, roundUnits(s.RetentionSeconds))},
		{"unacked", fmt.Sprintf("%d by device %d", s.Unacked, s.Device)},
		{"newest cursor", s.NewestCursor.String()},
		{"parked polls", fmt.Sprintf("%d of at most %d, each for up to %s", s.ParkedPolls, s.MaxParkedPolls, roundUnits(s.MaxHoldSeconds))},
		{"server time", fmt.Sprintf("%s (%+d s from this machine)", s.ServerTime, s.ClockSkewSeconds)},
		{"commands", strings.Join(s.Commands, ", ")},
		{"limits", fmt.Sprintf("%d records or %s a reply, %d acks a request", s.MaxRecords, humanize.IBytes(uint64(s.MaxReplyBytes)), s.MaxAckEntries)},
	} {
		fmt.Fprintf(&text, "\n  %-14s %s", row[0], row[1])
	}
	return text.String()
}

// roundUnits writes seconds in the largest unit that divides them.
func roundUnits(seconds int64) string {
	for i, size := range []int64{24 * 60 * 60, 60 * 60, 60} {
		if seconds >= size && seconds%size == 0 {
			return fmt.Sprintf("%d%c", seconds/size, "dhm"[i])
		}
	}
	return fmt.Sprintf("%ds", seconds)
}
