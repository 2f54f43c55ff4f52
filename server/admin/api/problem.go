package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/server/admin"
)

// Problem is a refusal or a failure, in the form of RFC 9457.
type Problem struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

func problemf(status int, format string, args ...any) *Problem {
	return &Problem{Status: status, Title: http.StatusText(status), Detail: fmt.Sprintf(format, args...)}
}

var (
	errStarting = &Problem{Status: http.StatusServiceUnavailable, Title: "Starting", Detail: "the beacon is starting"}
	errStopping = &Problem{Status: http.StatusServiceUnavailable, Title: "Stopping", Detail: "the beacon is stopping"}
)

// statuses has that of each error which is not the beacon's own fault. The first that matches counts.
var statuses = []struct {
	err    error
	status int
}{
	{admin.ErrInvalid, http.StatusBadRequest},
	{engine.ErrNeedsFilter, http.StatusBadRequest},
	{admin.ErrSingle, http.StatusNotFound},
	{tokens.ErrUnknown, http.StatusNotFound},
	{tokens.ErrConflict, http.StatusConflict},
	{engine.ErrTooManyBlocks, http.StatusConflict},
	{engine.ErrTrimmed, http.StatusGone},
	{engine.ErrOtherHistory, http.StatusGone},
	{engine.ErrDisk, http.StatusInsufficientStorage},
	{engine.ErrBehind, http.StatusServiceUnavailable},
	{engine.ErrCluster, http.StatusServiceUnavailable},
	{engine.ErrBusy, http.StatusServiceUnavailable},
	{engine.ErrInterrupted, http.StatusServiceUnavailable},
	{engine.ErrClosed, http.StatusServiceUnavailable},
}

func problemOf(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	for _, known := range statuses {
		if errors.Is(err, known.err) {
			return problemf(known.status, "%v", err)
		}
	}
	return problemf(http.StatusInternalServerError, "%v", err)
}

func writeProblem(w http.ResponseWriter, p *Problem) {
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeHeader(w, p.Status, problemType)
	_ = json.NewEncoder(w).Encode(p) // If it fails, nobody is left to tell.
}

// The types of content.
const (
	jsonType    = "application/json"
	problemType = "application/problem+json"
	linesType   = "application/x-ndjson"
	eventsType  = "text/event-stream"
)

func writeHeader(w http.ResponseWriter, status int, contentType string) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Accel-Buffering", "no") // Without it, nginx holds a stream back.
	w.WriteHeader(status)
}
