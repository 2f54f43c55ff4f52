package server

import (
	"errors"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// A request names two coins, which are mostly the same one. The AN of the header's key coin is the key
// that decrypts the body. The body's preamble names the mailbox, and proves it with that coin's AN.

// keyOf returns the key that decrypts a request, or the zero AN if it is not encrypted.
func (s *Server) keyOf(request *wire.Request) (qmail.AN, wire.Status) {
	if !request.Encrypted {
		return qmail.AN{}, wire.StatusOK
	}
	return s.lookUpAN(request.KeyCoin, wire.StatusUnknownKeyCoin)
}

// authenticate checks the preamble of a request that was decrypted with key.
func (s *Server) authenticate(request *wire.Request, key qmail.AN) (wire.Preamble, wire.Status) {
	who, status := request.Preamble()
	if status != wire.StatusOK {
		return who, status
	}
	an := key
	if who.Mailbox != request.KeyCoin {
		an, status = s.lookUpAN(who.Mailbox, wire.StatusUnknownMailbox)
		if status != wire.StatusOK {
			return who, status
		}
	}
	if !an.Equal(who.AN) {
		return who, wire.StatusWrongAN
	}
	return who, wire.StatusOK
}

// authenticateAgain checks a request that has passed once against the keys of now.
func (s *Server) authenticateAgain(w *work) (wire.Preamble, wire.Status) {
	w.write.CheckedUnder = s.writes.KeyGeneration()
	key, status := s.keyOf(&w.request)
	if status != wire.StatusOK {
		return wire.Preamble{}, status
	}
	if !key.Equal(w.key) {
		return wire.Preamble{}, wire.StatusWrongAN
	}
	return s.authenticate(&w.request, key)
}

func (s *Server) lookUpAN(m qmail.Mailbox, ifNotIssued wire.Status) (qmail.AN, wire.Status) {
	an, err := s.coins.AN(m)
	return an, s.statusOfCoin(m, err, ifNotIssued)
}

// coinFailure is the latest coin whose page could not be read. The check of readiness tries it again.
type coinFailure struct{ mailbox qmail.Mailbox }

// statusOfCoin translates the result of looking a coin up.
func (s *Server) statusOfCoin(m qmail.Mailbox, err error, ifNotIssued wire.Status) wire.Status {
	if err == nil {
		return wire.StatusOK
	}
	if errors.Is(err, coins.ErrNotIssued) {
		if s.coinsMayBeBehind() {
			return wire.StatusInternal // The client tries again, and by then the coin may have come.
		}
		return ifNotIssued
	}
	s.coinFailure.Store(&coinFailure{m})
	s.metrics.coinErrors.Inc()
	s.log.Warn("cannot read a coin page", "error", err)
	return wire.StatusInternal
}

func (s *Server) coinsMayBeBehind() bool {
	return s.options.CoinsBehind != nil && s.options.CoinsBehind()
}
