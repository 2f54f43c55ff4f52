package client

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// ErrUnreachable is wrapped by the error of a command that got no whole reply. The command may
// still have taken effect.
var ErrUnreachable = errors.New("unreachable")

// StatusError is a beacon's refusal of a command.
type StatusError struct {
	Server  Server
	Command wire.Command
	Status  wire.Status

	answeredBy qmail.RAIDA
}

// Error explains the status in words, with what to do about it.
func (e *StatusError) Error() string {
	meaning := e.Status.Meaning()
	advice := e.Status.Advice()
	switch {
	case e.Command == wire.CommandTell && e.Status == wire.StatusNotHere:
		meaning = "the recipient could not take the Tell"
		advice = "check the address, that this is its beacon, and that no other sender has used the GUID"
	case e.Command == wire.CommandWait && (e.Status == wire.StatusNotHere || e.Status == wire.StatusBadField):
		meaning = "the cursor is not one of this beacon's"
		advice = "use one that it listed, or none to start at the oldest Tell"
	case e.Command.Legacy() && e.Status == wire.StatusUnknownCommand:
		meaning = "it does not answer Ping and Peek from here, since they give the key away"
		advice = "use wait or listen, or ask its operator about --legacy=serve"
	case e.Command.Group() == wire.GroupBeacon && isUnknownCommand(e):
		meaning = "it may be an older server, though this refusal is unsigned and may be forged"
		advice = "ask its operator before you use peek, ping or listen --fallback, which give the key to anybody who sees them on the network"
	case e.Status == wire.StatusWrongRAIDA && e.answeredBy != e.Server.RAIDA:
		advice = fmt.Sprintf("it says that it is RAIDA %d, so write it as %[1]d=%s", e.answeredBy, e.Server.Address)
	}
	return fmt.Sprintf("%s refused %s with status %d: %s; %s", e.Server, e.Command, e.Status, meaning, advice)
}

func hasStatus(err error, statuses ...wire.Status) bool {
	refusal, ok := errors.AsType[*StatusError](err)
	return ok && slices.Contains(statuses, refusal.Status)
}

// isTemporary reports whether err is anything but a refusal that trying again will not change.
func isTemporary(err error) bool {
	refusal, refused := errors.AsType[*StatusError](err)
	return !refused || refusal.Status.Retryable()
}

// failures is the errors of several beacons, on one line.
type failures []error

func (f failures) Unwrap() []error { return f }

func (f failures) Error() string {
	var texts []string
	for _, err := range f {
		texts = append(texts, err.Error())
	}
	return strings.Join(texts, ". Also, ")
}
