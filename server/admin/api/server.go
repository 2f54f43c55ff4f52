// Package api is the admin API: HTTP and JSON under /api/v1, on the admin port and on the Unix socket in the
// data directory. It has the server, and the client that the verbs use.
//
// operations.go lists each operation once. The routes, the checks, the OpenAPI description and the client
// all follow from that list.
//
// Whoever can open the socket can read the store's files too, so the socket asks for no token. The port asks
// for one, in a header. There are no cookies, so another site can do nothing with a browser that is logged in.
// An operation that carries a key, a locker code or the store's files is never served on the port.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/beacon/beacon/server/admin"
	"github.com/beacon/beacon/server/admin/console"
)

// prefix is where the API's paths begin.
const prefix = "/api/v1"

// Server answers for one beacon, from Start until Close.
type Server struct {
	log      *slog.Logger
	port     *door
	socket   *door
	served   []description
	sessions sessions

	ctx  context.Context // It ends at Close.
	stop context.CancelCauseFunc

	// Start sets these, and then closes started.
	beacon     *admin.Beacon
	consoleURL string
	started    chan struct{}

	calls       sync.RWMutex // Each call holds it shared, so that Close can wait for them.
	closeSocket func()
}

// door is the port or the socket. Each has lanes of its own, so the network cannot lock out the machine.
type door struct {
	isSocket bool
	routes   *http.ServeMux
	lanes    lanes
}

// NewServer returns a server that says that the beacon is starting.
func NewServer(log *slog.Logger) *Server {
	s := &Server{
		log:         log,
		port:        &door{routes: http.NewServeMux()},
		socket:      &door{routes: http.NewServeMux(), isSocket: true},
		started:     make(chan struct{}),
		closeSocket: func() {},
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.addRoutes()
	s.port.routes.HandleFunc("/api/", refuseUnknown)
	s.port.routes.Handle("/", console.Handler())
	s.socket.routes.HandleFunc("/", refuseUnknown)
	return s
}

func refuseUnknown(w http.ResponseWriter, r *http.Request) {
	writeProblem(w, problemf(http.StatusNotFound, "this beacon has no operation %.10s %.100s; %s/openapi.json lists them", r.Method, r.URL.Path, prefix))
}

// PortHandler serves the API and the console. It is for server.Options.AdminHandler.
func (s *Server) PortHandler() http.Handler { return s.port.routes }

// Start begins to answer on the port. connections is how many the port and the socket may each have.
// consoleURL is where the beacon's own machine finds the port, or empty if that is off.
func (s *Server) Start(beacon *admin.Beacon, connections int, consoleURL string) {
	s.beacon = beacon
	s.consoleURL = consoleURL
	s.port.lanes = newLanes(connections)
	s.socket.lanes = newLanes(connections)
	close(s.started)
}

// Close ends the calls, waits for them, and removes the socket. It must come before the engine is closed.
func (s *Server) Close() {
	s.stop(errStopping)
	s.closeSocket()
	s.calls.Lock()
	defer s.calls.Unlock()
	if s.hasStarted() {
		_ = s.beacon.Close() // It cannot fail.
	}
}

// enter must be followed by leave, unless it fails.
func (s *Server) enter() error {
	if !s.calls.TryRLock() {
		return errStopping
	}
	err := context.Cause(s.ctx)
	if err == nil && !s.hasStarted() {
		err = errStarting
	}
	if err != nil {
		s.leave()
	}
	return err
}

func (s *Server) leave() { s.calls.RUnlock() }

func (s *Server) hasStarted() bool {
	select {
	case <-s.started:
		return true
	default:
		return false
	}
}
