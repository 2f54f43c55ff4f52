package server

import "github.com/beacon/beacon/server/internal/limit"

// minRequestShare holds the largest request together with the buffer that it has outgrown.
const minRequestShare = 128 << 10

// requestShare is how much of Server.requestBytes one address may hold.
func (o *Options) requestShare() int { return max(int(o.BufferSize/16), minRequestShare) }

// takeRequestBytes claims n bytes of both the budget and an address's share, or nothing.
// The peer is nil for a client to which the cap on connections does not apply.
func (s *Server) takeRequestBytes(peer *limit.Peer, n int) bool {
	if peer == nil {
		return s.requestBytes.Take(n)
	}
	if !peer.RequestBytes.Take(n) {
		return false
	}
	if !s.requestBytes.Take(n) {
		peer.RequestBytes.Give(n)
		return false
	}
	return true
}

// addRequestBytes counts a change whether or not there is room. The peer may be nil.
func (s *Server) addRequestBytes(peer *limit.Peer, change int) {
	s.requestBytes.Add(change)
	if peer != nil {
		peer.RequestBytes.Add(change)
	}
}
