package server

import (
	"sync/atomic"

	"github.com/beacon/beacon/server/internal/poller"
)

const connsPerBlock = 1024

// connTable finds a connection by its socket's number, without a lock. A block is allocated when the
// first socket reaches it, so a high limit on descriptors costs little memory.
type connTable []atomic.Pointer[connBlock]

type connBlock [connsPerBlock]atomic.Pointer[conn]

func newConnTable(descriptorLimit int) connTable {
	return make(connTable, descriptorLimit/connsPerBlock+1)
}

// get returns nil if the socket has no connection.
func (t connTable) get(s poller.Socket) *conn {
	block := t[s/connsPerBlock].Load()
	if block == nil {
		return nil
	}
	return block[s%connsPerBlock].Load()
}

// set fails for a socket beyond the limit that the process started with.
func (t connTable) set(s poller.Socket, c *conn) (ok bool) {
	i := int(s / connsPerBlock)
	if i >= len(t) {
		return false
	}
	if t[i].Load() == nil {
		t[i].CompareAndSwap(nil, new(connBlock)) // If another loop is first, its block is used.
	}
	block := t[i].Load()
	block[s%connsPerBlock].Store(c)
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
			c := block[j].Load()
			if c == nil {
				continue
			}
			if !yield(c) {
				return
			}
		}
	}
}
