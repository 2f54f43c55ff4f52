package api

import (
	"net/http"

	"golang.org/x/sync/semaphore"
)

// lane is a kind of call, of which only so many run at once. All lanes together have fewer places than
// there are connections. So no kind can keep out another, or a health check.
type lane string

// Each reads as "too many ...".
const (
	quickLane   lane = "short calls"
	changeLane  lane = "changes"
	mailboxLane lane = "reads of a mailbox"
	scanLane    lane = "reads of the whole index"
	cleanupLane lane = "purges and unpurges"
	eventsLane  lane = "readers of the log"
	hintsLane   lane = "streams of hints"
	backupLane  lane = "backups"
	loginLane   lane = "calls without a token"
)

// places are those of a door with fullConnections. One with fewer has as much less, but at least one in each lane.
var places = map[lane]int{
	quickLane:   32,
	changeLane:  8,
	mailboxLane: 8,
	scanLane:    4,
	cleanupLane: 4,
	eventsLane:  16,
	hintsLane:   16,
	backupLane:  8,
	loginLane:   8,
}

const fullConnections = 128

type lanes struct {
	connections int
	free        map[lane]*semaphore.Weighted
}

func newLanes(connections int) lanes {
	l := lanes{connections: connections, free: map[lane]*semaphore.Weighted{}}
	for name := range places {
		l.free[name] = semaphore.NewWeighted(int64(l.size(name)))
	}
	return l
}

func (l lanes) size(name lane) int { return max(1, places[name]*l.connections/fullConnections) }

// enter does not wait, since a call that waits keeps its connection.
func (l lanes) enter(name lane) (leave func(), err error) {
	if !l.free[name].TryAcquire(1) {
		return nil, problemf(http.StatusTooManyRequests, "the beacon is busy with other %s, of which it serves %d at once: end one, or try again", name, l.size(name))
	}
	return func() { l.free[name].Release(1) }, nil
}
