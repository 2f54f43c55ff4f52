package api

// Logging in
//
// A browser never keeps a token. It trades one, or the code of a login link, for a session's secret. That is
// known only to this process, and has the rights of its token for as long as the token lasts.

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/engine/tokens"
)

const (
	loginLifetime    = 10 * time.Minute
	sessionLifetime  = 12 * time.Hour
	maxGrantsPerName = 64 // One more ends the oldest.
)

// Login is a code that starts one session.
type Login struct {
	Code    string    `json:"code"`
	Link    string    `json:"link" jsonschema:"The console with the code, as the beacon's own machine reaches it."`
	Expires time.Time `json:"expires"`
}

// loginLink is the address of a console, with a code in the part that a browser does not send.
func loginLink(consoleURL, code string) string { return consoleURL + "/#login=" + code }

type sessionRequest struct {
	Secret string `json:"secret" jsonschema:"A token, or the code of a login."`
}

type identity struct {
	Name string      `json:"name"`
	Role tokens.Role `json:"role"`
}

type session struct {
	identity
	Secret  string    `json:"secret" jsonschema:"It takes the place of the token."`
	Expires time.Time `json:"expires"`
}

// NewLogin returns a login for whoever started the beacon. It comes after Start.
func (s *Server) NewLogin() (Login, error) { return s.loginFor(linkCaller) }

func (s *Server) loginFor(who caller) (Login, error) {
	if s.consoleURL == "" {
		return Login{}, problemf(http.StatusConflict, "the beacon runs with --admin off, so it has no console")
	}
	code, expires := s.sessions.add(grant{caller: who, isLogin: true}, loginLifetime)
	return Login{Code: code.Reveal(), Link: loginLink(s.consoleURL, code.Reveal()), Expires: expires}, nil
}

func (s *Server) addLogin(c *call, _ none) (Login, error) {
	switch {
	case c.isOnSocket:
		return s.NewLogin()
	case c.caller.session != (tokens.Hash{}): // It could outlast its own end that way.
		return Login{}, problemf(http.StatusForbidden, "a login needs a token, and not a session")
	default:
		return s.loginFor(c.caller)
	}
}

func (s *Server) startSession(_ *call, r sessionRequest) (session, error) {
	who, err := s.redeem(r.Secret)
	if err != nil {
		return session{}, err
	}
	if err := readers.allow(who); err != nil {
		return session{}, err
	}
	secret, expires := s.sessions.add(grant{caller: who}, sessionLifetime)
	return session{identity: identity{Name: who.name, Role: who.role}, Secret: secret.Reveal(), Expires: expires}, nil
}

func (s *Server) redeem(text string) (caller, error) {
	hash, err := hashOf(text)
	if err != nil {
		return caller{}, err
	}
	if who, found := s.sessions.takeLogin(hash); found {
		return who, s.checkAgain(who)
	}
	who, err := s.holderOf(hash)
	if err != nil && problemOf(err) == errUnknownToken {
		return caller{}, problemf(http.StatusUnauthorized, "the token or link is not known here. A link works once, and for ten minutes")
	}
	return who, err
}

func (*Server) showSession(c *call, _ none) (identity, error) {
	return identity{Name: c.caller.name, Role: c.caller.role}, nil
}

func (s *Server) endSession(c *call, _ none) (none, error) {
	s.sessions.remove(c.caller.session)
	return none{}, nil
}

// grant is a login or a session.
type grant struct {
	caller  caller
	isLogin bool
	hash    tokens.Hash
	expires time.Time
}

// sessions has the grants, oldest first.
type sessions struct {
	mu     sync.Mutex
	grants []grant
}

func (s *sessions) add(g grant, lifetime time.Duration) (tokens.Secret, time.Time) {
	secret := tokens.NewSecret()
	g.hash = secret.Hash()
	g.expires = time.Now().Add(lifetime)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants = slices.DeleteFunc(s.grants, grant.hasExpired)
	var own []int
	for i, other := range s.grants {
		if other.caller.name == g.caller.name {
			own = append(own, i)
		}
	}
	if len(own) == maxGrantsPerName {
		s.grants = slices.Delete(s.grants, own[0], own[0]+1)
	}
	s.grants = append(s.grants, g)
	return secret, g.expires.UTC().Truncate(time.Second)
}

func (g grant) hasExpired() bool { return time.Now().After(g.expires) }

// find returns the caller of a session.
func (s *sessions) find(hash tokens.Hash) (caller, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.indexLocked(hash, false)
	if i < 0 {
		return caller{}, false
	}
	who := s.grants[i].caller
	who.session = hash
	return who, true
}

// takeLogin finds each login once.
func (s *sessions) takeLogin(hash tokens.Hash) (caller, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.indexLocked(hash, true)
	if i < 0 {
		return caller{}, false
	}
	who := s.grants[i].caller
	s.grants = slices.Delete(s.grants, i, i+1)
	return who, true
}

func (s *sessions) indexLocked(hash tokens.Hash, isLogin bool) int {
	return slices.IndexFunc(s.grants, func(g grant) bool { return g.hash == hash && g.isLogin == isLogin && !g.hasExpired() })
}

func (s *sessions) remove(hash tokens.Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants = slices.DeleteFunc(s.grants, func(g grant) bool { return g.hash == hash })
}
