package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"

	"github.com/beacon/beacon/internal/osfile"
	"github.com/beacon/beacon/qmail"
)

const (
	stateFile   = "inbox.json"
	inboxFormat = 1
	// maxStateSize is room for a million edited Tells, which are what makes the file grow.
	maxStateSize = 256 << 20

	refetchAdvice = "delete " + stateFile + " to fetch again what the beacons hold; the Tells that are here will not be repeated"
)

// inboxState is the contents of stateFile.
type inboxState struct {
	Format      int                           `json:"format"`
	Mailbox     qmail.Mailbox                 `json:"mailbox"`
	Device      qmail.Device                  `json:"device"`
	Beacons     map[qmail.RAIDA]savedPosition `json:"beacons"`
	Undelivered []savedTell                   `json:"undelivered,omitempty"`
	Edits       map[tellID]latestEdit         `json:"edits,omitempty"`
}

// firstRandomDevice is the lowest id that an inbox draws, since most clients in the field send 0 or 1.
const firstRandomDevice = 2

func newInboxState(mailbox qmail.Mailbox) inboxState {
	return inboxState{
		Format:  inboxFormat,
		Mailbox: mailbox,
		Device:  qmail.Device(firstRandomDevice + rand.N(256-firstRandomDevice)),
		Beacons: map[qmail.RAIDA]savedPosition{},
	}
}

func (s *inboxState) isComplete() bool {
	return s.Format == inboxFormat && s.Beacons != nil && s.Device >= firstRandomDevice
}

type savedPosition struct {
	Cursor     qmail.Cursor `json:"cursor"`
	Acks       []qmail.Ack  `json:"acks,omitempty"`
	Recovering bool         `json:"recovering,omitempty"`
}

type savedTell struct {
	File    string        `json:"file"`
	Beacon  qmail.RAIDA   `json:"beacon"`
	Version qmail.Version `json:"version,omitempty"`
	// A number, because JSON has no form for some times that a beacon can send.
	PublishedMillis int64 `json:"published_ms"`
	Edit            bool  `json:"edit,omitempty"`
}

func (in *Inbox) writeState() error {
	state := in.state
	state.Undelivered = nil
	for _, t := range in.undelivered {
		state.Undelivered = append(state.Undelivered, savedTell{
			File:            fileOf(t.Record),
			Beacon:          t.Beacon,
			Version:         t.Version,
			PublishedMillis: t.Published.UnixMilli(),
			Edit:            t.Edit,
		})
	}
	text, err := json.MarshalIndent(state, "", "  ")
	if err != nil {
		return err
	}
	return osfile.Replace(in.disk, osfile.File{Name: stateFile, Contents: append(text, '\n')})
}

func (in *Inbox) readState(mailbox qmail.Mailbox) (found bool, err error) {
	text, err := in.disk.read(stateFile, maxStateSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, errOversize):
		return false, fmt.Errorf("%s is over %d MiB, or not a plain file; %s", stateFile, maxStateSize>>20, refetchAdvice)
	case err != nil:
		return false, err
	}
	err = json.Unmarshal(text, &in.state)
	switch {
	case in.state.Format > inboxFormat:
		return false, fmt.Errorf("its format is %d, and this program reads %d; use a newer one", in.state.Format, inboxFormat)
	case err != nil || !in.state.isComplete():
		return false, fmt.Errorf("%s is damaged; %s", stateFile, refetchAdvice)
	case in.state.Mailbox != mailbox:
		return false, fmt.Errorf("it belongs to %s, but the key is that of %s; give each mailbox a directory of its own", in.state.Mailbox, mailbox)
	}
	return true, in.readUndelivered()
}

func (in *Inbox) readUndelivered() error {
	for _, saved := range in.state.Undelivered {
		if !tellFileName.MatchString(saved.File) {
			return fmt.Errorf("%s is damaged; %s", stateFile, refetchAdvice)
		}
		contents, err := in.disk.read(saved.File, qmail.MaxRecordSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue // Add was cut short, so no cursor has passed this Tell and it will come again.
		}
		if err != nil && !errors.Is(err, errOversize) {
			return err
		}
		record, err := qmail.ParseRecord(contents)
		if err != nil || fileOf(record) != saved.File {
			return fmt.Errorf("%s is damaged; %s", saved.File, refetchAdvice)
		}
		tell := Tell{Record: record, Beacon: saved.Beacon, Version: saved.Version, Edit: saved.Edit}
		if published := time.UnixMilli(saved.PublishedMillis); !published.IsZero() {
			tell.Published = published
		}
		in.undelivered = append(in.undelivered, tell)
	}
	return nil
}
