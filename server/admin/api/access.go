package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/beacon/beacon/engine/tokens"
)

// access says who may call an operation on the port. The socket admits to all.
type access struct {
	isOpen bool          // It needs no token.
	roles  []tokens.Role // With none, it is only for the socket.
}

var (
	anybody    = access{isOpen: true}
	anyToken   = access{roles: []tokens.Role{tokens.Hints, tokens.Read, tokens.Operator}}
	readers    = access{roles: []tokens.Role{tokens.Read, tokens.Operator}}
	operators  = access{roles: []tokens.Role{tokens.Operator}}
	socketOnly = access{}
)

func (a access) isSocketOnly() bool { return !a.isOpen && len(a.roles) == 0 }

// caller is who makes a call.
type caller struct {
	name    string
	role    tokens.Role
	token   tokens.Hash // Zero if the caller came through the socket, or by a link that the socket gave.
	session tokens.Hash // Zero unless it is a console.
}

// No token can have these names.
var (
	socketCaller = caller{name: "(socket)", role: tokens.Operator}
	linkCaller   = caller{name: "(console link)", role: tokens.Operator}
)

var (
	errNoToken      = problemf(http.StatusUnauthorized, "this needs a token, in the header \"Authorization: Bearer TOKEN\"")
	errUnknownToken = problemf(http.StatusUnauthorized, "the token is not known here: it was removed, or it is another beacon's")
	errSessionEnded = problemf(http.StatusUnauthorized, "the session has ended")
	errSocketOnly   = problemf(http.StatusForbidden, "keys, locker codes and the store's files never leave by the admin port: do this on the beacon's machine")
)

// admit says who makes a request, unless the operation is not for them.
func (s *Server) admit(d *door, a access, r *http.Request) (caller, error) {
	switch {
	case d.isSocket:
		return socketCaller, nil
	case a.isOpen:
		return caller{}, nil
	case a.isSocketOnly():
		return caller{}, errSocketOnly
	}
	who, err := s.identify(r)
	if err != nil {
		return caller{}, err
	}
	return who, a.allow(who)
}

func (a access) allow(who caller) error {
	if slices.Contains(a.roles, who.role) {
		return nil
	}
	return problemf(http.StatusForbidden, "the token %s has the role %s, and this needs the role %s", who.name, who.role, a.roles[0])
}

func (s *Server) identify(r *http.Request) (caller, error) {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, errNoToken
	}
	hash, err := hashOf(text)
	if err != nil {
		return caller{}, err
	}
	if who, found := s.sessions.find(hash); found {
		return who, s.checkAgain(who)
	}
	return s.holderOf(hash)
}

func hashOf(text string) (tokens.Hash, error) {
	secret, err := tokens.ParseSecret(text)
	if err != nil {
		return tokens.Hash{}, problemf(http.StatusUnauthorized, "%v", err)
	}
	return secret.Hash(), nil
}

func (s *Server) holderOf(hash tokens.Hash) (caller, error) {
	token, err := s.beacon.LookUpToken(hash)
	if errors.Is(err, tokens.ErrUnknown) {
		return caller{}, errUnknownToken
	}
	if err != nil {
		return caller{}, fmt.Errorf("no token can be checked now: %w", err)
	}
	return caller{name: token.Name, role: token.Role, token: hash}, nil
}

// checkAgain fails once the caller's token is removed, or its session has ended. It does no I/O.
func (s *Server) checkAgain(who caller) error {
	if who.session != (tokens.Hash{}) {
		if _, found := s.sessions.find(who.session); !found {
			return errSessionEnded
		}
	}
	if who.token == (tokens.Hash{}) {
		return nil
	}
	_, err := s.holderOf(who.token)
	return err
}
