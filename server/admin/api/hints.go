package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// The data of the events. A hint has no name, so that a browser's onmessage gets it.
type (
	hintData struct {
		Mailboxes []qmail.Mailbox `json:"mailboxes"`
	}
	// noticeData is that of the events "gap", "behind" and "end".
	noticeData struct {
		Reason string `json:"reason"`
	}
)

func (s *Server) hints(c *call) error {
	if _, err := inputOf[none](c); err != nil {
		return err
	}
	var after engine.Position
	if err := after.UnmarshalText([]byte(c.request.Header.Get("Last-Event-ID"))); err != nil {
		return problemf(http.StatusBadRequest, "Last-Event-ID: %v", err)
	}
	out := &stream{call: c, contentType: eventsType, heartbeat: []byte(": heartbeat\n\n"), news: func() []byte { return nil }}
	out.start()
	var piece []byte
	send := func(h admin.Hint) error {
		piece = appendHint(piece[:0], h)
		return out.send(piece)
	}
	if !after.IsZero() {
		out.open(appendHint(nil, admin.Hint{Position: after}))
	}
	return out.close(s.beacon.Hints(c.ctx, after, send), lastEvent)
}

// appendHint gives a hint without mailboxes or a gap only an id. That moves a reader's Last-Event-ID, and is no event.
func appendHint(b []byte, h admin.Hint) []byte {
	if !h.Position.IsZero() {
		b = append(b, "id: "...)
		b = append(b, h.Position.String()...)
		b = append(b, '\n')
	}
	switch {
	case h.Gap != nil:
		return appendNotice(b, "gap", h.Gap)
	case len(h.Mailboxes) > 0:
		data, _ := json.Marshal(hintData{Mailboxes: h.Mailboxes}) // An address always marshals.
		b = append(b, "data: "...)
		b = append(b, data...)
		b = append(b, '\n')
	}
	return append(b, '\n')
}

func lastEvent(failure error) []byte {
	if errors.Is(failure, engine.ErrBehind) {
		return appendNotice(nil, "behind", failure)
	}
	return appendNotice(nil, "end", failure)
}

func appendNotice(b []byte, name string, reason error) []byte {
	data, _ := json.Marshal(noticeData{Reason: fmt.Sprint(reason)}) // A string always marshals.
	return fmt.Appendf(b, "event: %s\ndata: %s\n\n", name, data)
}
