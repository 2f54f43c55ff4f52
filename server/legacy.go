package server

import "github.com/beacon/beacon/qmail/wire"

// Legacy says who answers Ping and Peek. Their replies reuse the request's keystream, so whoever
// sees one exchange can work out the mailbox's AN.
type Legacy string

// The choices for Ping and Peek.
const (
	// LegacyAuto leaves them to the upstream. Without one it answers them on loopback only.
	LegacyAuto     Legacy = "auto"
	LegacyServe    Legacy = "serve"
	LegacyOff      Legacy = "off"
	LegacyUpstream Legacy = "upstream"
)

// RelaysLegacy reports whether Ping and Peek go to the upstream.
func (o *Options) RelaysLegacy() bool {
	return o.Upstream != "" && o.Legacy != LegacyServe && o.Legacy != LegacyOff
}

// parseHeader refuses Ping and Peek to a client that may not use them. It does so before the body
// is read, so that the refusal carries nothing that is made from the key.
func (c *conn) parseHeader(input []byte) (wire.Request, wire.Status) {
	s := c.server
	if c.onLoopback || !wire.CommandOf(input).Legacy() || s.options.Legacy == LegacyServe || s.options.Legacy == LegacyOff {
		return s.wire.ParseHeader(input)
	}
	strict := s.wire
	strict.RefuseLegacy = true
	request, status := strict.ParseHeader(input)
	if status == wire.StatusUnknownCommand {
		s.metrics.legacyRefused.Inc()
		s.log.Warn("refused a Ping or Peek from beyond loopback, since the reply would give the mailbox's AN to anybody on the path; " +
			"set --legacy=serve to answer them all the same, or --legacy=off to refuse them without this warning")
	}
	return request, status
}
