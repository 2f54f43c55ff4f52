package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
)

type ackVerb struct {
	clientFlags
	Tells  []ackArgument `arg:"" name:"guid[:version]" help:"The Tells, with the versions that wait showed. Without one, version 1 is meant."`
	Device deviceFlag    `placeholder:"N" help:"The device that has stored them (default 0)."`
}

func (*ackVerb) Help() string {
	return `An ack deletes nothing: it lets wait --hide-acked leave the Tell out for that device. This fails if any Tell was not acked.

Examples:

  beacon ack --key 00060000000002.key --server 127.0.0.1:50011 --device 7 6f1c0e9a4b7d42d8a3f05c2e91b87d10
  beacon ack --key me.bin --server 127.0.0.1:50011 --device 7 6f1c0e9a4b7d42d8a3f05c2e91b87d10:2 --json`
}

type ackArgument qmail.Ack

func (a *ackArgument) UnmarshalText(text []byte) error {
	guid, version, hasVersion := strings.Cut(string(text), ":")
	if !hasVersion {
		version = "1"
	}
	n, err := strconv.ParseUint(strings.TrimSpace(version), 10, 32)
	if err != nil || n == 0 {
		return fmt.Errorf("%q is not a version: it must be a number from 1", version)
	}
	a.Version = qmail.Version(n)
	return a.GUID.UnmarshalText([]byte(guid))
}

func (v *ackVerb) Validate() error {
	if !v.namesOneBeacon() {
		return errors.New("each beacon counts its own versions, so give only the --server that listed them")
	}
	return v.clientFlags.Validate()
}

func (v *ackVerb) Run(ctx context.Context) error {
	beacons, err := v.connect(client.Options{})
	if err != nil {
		return err
	}
	defer beacons.close()
	acks := make([]qmail.Ack, len(v.Tells))
	for i, argument := range v.Tells {
		acks[i] = qmail.Ack(argument)
	}
	results, err := beacons[0].Ack(ctx, qmail.Device(v.Device), acks...)
	if err != nil {
		return explainInterrupt(ctx, err)
	}
	out := v.output()
	missed := 0
	for i, result := range results {
		if result != qmail.Acked {
			missed++
		}
		if err := out.result(ackLine{acks[i].GUID, acks[i].Version, qmail.Device(v.Device), ackResultNames[result]}); err != nil {
			return err
		}
	}
	if missed > 0 {
		return fmt.Errorf(`%d of %d were not acked; "beacon wait --no-park" lists the Tells and their versions`, missed, len(acks))
	}
	return nil
}

var ackResultNames = [...]string{qmail.Acked: "acked", qmail.NoSuchTell: "no_such_tell", qmail.OtherVersion: "other_version"}

type ackLine struct {
	GUID    qmail.GUID    `json:"guid"`
	Version qmail.Version `json:"version"`
	Device  qmail.Device  `json:"device"`
	Result  string        `json:"result"`
}

func (a ackLine) String() string {
	return fmt.Sprintf("%s  version %d  device %d  %s", a.GUID, a.Version, a.Device, strings.ReplaceAll(a.Result, "_", " "))
}
