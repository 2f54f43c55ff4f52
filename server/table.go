package server

import (
	"sync/atomic"

	"github.com/beacon/beacon/server/internal/poller"
)

const connsPerBlock = 1024

// connTable finds a connection by its socket without a lock. Blocks appear as sockets reach them.
type connTable []atomic.Pointer[connBlock]

type connBlock [connsPerBlock]atomic.Pointer[conn]

func newConnTable(descriptorLimit int) connTable {
	return make(connTable, descriptorLimit/connsPerBlock+1)
}

func (t connTable) get(s poller.Socket) *conn {
	if block := t[s/connsPerBlock].Load(); block != nil {
		return block[s%connsPerBlock].Load()
	}
	return nil
}

// set fails for a socket beyond the limit that the process started with.
func (t connTable) set(s poller.Socket, c *conn) bool {
	if int(s/connsPerBlock) >= len(t) {
		return false
	}
	block := &t[s/connsPerBlock]
	if block.Load() == nil {
		block.CompareAndSwap(nil, new(connBlock))
	}
	block.Load()[s%connsPerBlock].Store(c)
	return true
}

// all yields at least the connections that are open from its start to its end.
func (t connTable) all(yield func(*conn) bool) {
	for i := range t {
		block := t[i].Load()
		if block == nil {
			continue
		}
		for j := range block {
			if c := block[j].Load(); c != nil && !yield(c) {
				return
			}
		}
	}
}
