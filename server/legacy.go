package server

import "github.com/beacon/beacon/qmail/wire"

// Legacy says who answers Ping and Peek. Their replies reuse the request's keystream, so whoever
// sees one exchange can work out the mailbox's AN.
type Legacy string

// The choices for Ping and Peek.
const (
	// LegacyAuto leaves them to the upstream. Without one it answers them on loopback only.
	LegacyAuto Legacy = "auto"
	// LegacyServe answers them for every client.
	LegacyServe Legacy = "serve"
	// LegacyOff refuses them.
	LegacyOff Legacy = "off"
	// LegacyUpstream leaves them to the upstream, and so needs one.
	LegacyUpstream Legacy = "upstream"
)

// RelaysLegacy reports whether Ping and Peek go to the upstream.
func (o *Options) RelaysLegacy() bool {
	keptHere := o.Legacy == LegacyServe || o.Legacy == LegacyOff
	return o.Upstream != "" && !keptHere
}

// parseHeader refuses Ping and Peek to a client that may not use them. It does so before the body
// is read, so that the refusal carries nothing that is made from the key.
func (c *conn) parseHeader(input []byte) (wire.Request, wire.Status) {
	s := c.server
	isDistantLegacy := !c.onLoopback && wire.CommandOf(input).Legacy()
	sameForAll := s.options.Legacy == LegacyServe || s.options.Legacy == LegacyOff
	if isDistantLegacy && !sameForAll {
		return s.refuseDistantLegacy(input)
	}
	return s.wire.ParseHeader(input)
}

// refuseDistantLegacy gives the answer that LegacyOff would, and tells the operator.
func (s *Server) refuseDistantLegacy(input []byte) (wire.Request, wire.Status) {
	strict := s.wire
	strict.RefuseLegacy = true
	request, status := strict.ParseHeader(input)
	if status == wire.StatusUnknownCommand { // Any other status is for a fault of the header.
		s.metrics.legacyRefused.Inc()
		s.log.Warn("refused a Ping or Peek from beyond loopback, since the reply would give the mailbox's AN to anybody on the path; " +
			"set --legacy=serve to answer them all the same, or --legacy=off to refuse them without this warning")
	}
	return request, status
}
