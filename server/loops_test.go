//go:build linux

package server

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func TestReadersWhoWaitForTheDiskHoldUpNobodyElse(t *testing.T) {
	var slow atomic.Bool
	var waiting atomic.Int32
	answered := make(chan struct{})
	answer := sync.OnceFunc(func() { close(answered) })
	defer answer()
	disk := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if slow.Load() && op.Kind == errorfs.OpFileReadAt && strings.Contains(op.Path, ".seg") {
			waiting.Add(1)
			<-answered
		}
		return nil
	}))
	b := run(t, onDisk(disk))
	sent := b.send(bob, 1)

	slow.Store(true)
	var readers []client
	var requests []request
	for n := range b.loops.usual + 3 {
		r := wait(bob, wire.Wait{})
		readers, requests = append(readers, b.dial().write(r.packet)), append(requests, r)
		eventually(t, "another read reaches the disk", func() bool { return waiting.Load() > n })
	}
	b.send(carol, 1)

	answer()
	for i, reader := range readers {
		reply, err := reader.reply(requests[i])
		must(t, err)
		sameRecords(t, recordsOf(parsePage(t, reply.Payload, qmail.Cursor{})), sent...)
	}
	eventually(t, "the spare loops leave", func() bool {
		b.expect(wire.StatusOK, echo())
		return b.loops.count.Load() == b.loops.usual
	})
}
