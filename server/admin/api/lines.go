package api

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const progressInterval = 100 * time.Millisecond

// line is one of a streamed reply. It has at most one field set, and with none it is a heartbeat.
type line[Item, Result any] struct {
	Item     *Item     `json:"item,omitempty"`
	Progress *progress `json:"progress,omitempty"`
	Result   *Result   `json:"result,omitempty" jsonschema:"The last line of a call that has succeeded."`
	Error    *Problem  `json:"error,omitempty" jsonschema:"The last line of a call that has failed."`
}

type progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

var emptyLine = []byte("{}\n")

func encodeLine[Item, Result any](l line[Item, Result]) []byte {
	encoded, err := json.Marshal(l)
	if err != nil {
		return encodeLine(line[none, none]{Error: problemf(http.StatusInternalServerError, "%v", err)})
	}
	return append(encoded, '\n')
}

// lines is the stream of a streamed operation.
type lines[Item any] struct {
	stream
	latest    atomic.Pointer[progress] // Nil once it has been sent.
	sometimes rate.Sometimes
}

func openLines[Item any](c *call) *lines[Item] {
	l := &lines[Item]{sometimes: rate.Sometimes{Interval: progressInterval}}
	l.call = c
	l.contentType = linesType
	l.heartbeat = emptyLine
	l.news = l.progressLine
	l.start()
	return l
}

func (l *lines[Item]) item(item Item) error { return l.send(encodeLine(line[Item, none]{Item: &item})) }

// progress never waits, so the engine may call it while others wait for the engine.
func (l *lines[Item]) progress(done, total int64) {
	l.sometimes.Do(func() {
		l.latest.Store(&progress{Done: done, Total: total})
		l.nudge()
	})
}

func (l *lines[Item]) progressLine() []byte {
	latest := l.latest.Swap(nil)
	if latest == nil {
		return nil
	}
	return encodeLine(line[none, none]{Progress: latest})
}
