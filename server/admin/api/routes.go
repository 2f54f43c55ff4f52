package api

import (
	"net/http"
	"reflect"
)

func (s *Server) addRoutes() {
	addSimple(s, opStatus, s.status)
	addSimple(s, opSamples, s.samples)
	addSimple(s, opTop, s.top)
	addSimple(s, opCluster, s.cluster)
	addSimple(s, opChanges, s.changes)
	addSimple(s, opSummary, s.summary)
	addStreamed(s, opMailboxes, s.mailboxes)
	addSimple(s, opMailbox, s.mailbox)
	addStreamed(s, opTells, s.tells)
	addSimple(s, opBlocks, s.blocks)
	addSimple(s, opRetention, s.retention)
	addStreamed(s, opEvents, s.events)
	s.add(description{operation: opHints, input: reflect.TypeFor[none](), contentType: eventsType}, s.hints)

	addSimple(s, opBlock, s.block)
	addSimple(s, opUnblock, s.unblock)
	addStreamed(s, opPurge, s.purge)
	addStreamed(s, opUnpurge, s.unpurge)
	addSimple(s, opRetire, s.retire)
	addSimple(s, opSetRetention, s.setRetention)
	addStreamed(s, opVerify, s.verify)

	addSimple(s, opTokens, s.tokens)
	addSimple(s, opRemoveToken, s.removeToken)
	addSimple(s, opAddLogin, s.addLogin)
	addSimple(s, opStartSession, s.startSession)
	addSimple(s, opSession, s.showSession)
	addSimple(s, opEndSession, s.endSession)
	s.add(description{operation: opDescription, input: reflect.TypeFor[none](), contentType: jsonType}, s.describe)

	addSimple(s, opAddToken, s.addToken)
	addStreamed(s, opPin, s.pin)
	addSimple(s, opImport, s.importTells)
	addSimple(s, opKeyFolder, s.keyFolder)
	addSimple(s, opChangeKeys, s.changeKeys)
}

// add serves an operation at both doors. If handle fails, it must have written nothing.
func (s *Server) add(op description, handle func(*call) error) {
	s.served = append(s.served, op)
	for _, d := range []*door{s.port, s.socket} {
		d.routes.HandleFunc(op.method+" "+prefix+op.path, func(w http.ResponseWriter, r *http.Request) {
			s.serve(d, op.operation, w, r, handle)
		})
	}
}

func addSimple[Input, Result any](s *Server, op simple[Input, Result], handle func(*call, Input) (Result, error)) {
	about := description{operation: operation(op), input: reflect.TypeFor[Input](), reply: reflect.TypeFor[Result](), contentType: jsonType}
	s.add(about, func(c *call) error {
		input, err := inputOf[Input](c)
		if err != nil {
			return err
		}
		result, err := handle(c, input)
		if err != nil {
			return err
		}
		return c.reply(result)
	})
}

func addStreamed[Input, Item, Result any](s *Server, op streamed[Input, Item, Result], handle func(*call, Input, *lines[Item]) (Result, error)) {
	about := description{operation: operation(op), input: reflect.TypeFor[Input](), reply: reflect.TypeFor[line[Item, Result]](), contentType: linesType}
	s.add(about, func(c *call) error {
		input, err := inputOf[Input](c)
		if err != nil {
			return err
		}
		out := openLines[Item](c)
		result, err := handle(c, input, out)
		return out.close(err, func(failure error) []byte {
			if failure != nil {
				return encodeLine(line[Item, Result]{Error: problemOf(failure)})
			}
			return encodeLine(line[Item, Result]{Result: &result})
		})
	})
}
