//go:build linux

package server

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/qmail/wire"
)

// slowDisk stalls every read of a segment from stall until resume.
type slowDisk struct {
	vfs.FS
	gate    sync.RWMutex
	waiting atomic.Int32
}

func (d *slowDisk) stall(t *testing.T) (resume func()) {
	d.gate.Lock()
	resume = sync.OnceFunc(d.gate.Unlock)
	t.Cleanup(resume)
	return resume
}

func (d *slowDisk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := d.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, ".seg") {
		return f, err
	}
	return slowFile{f, d}, nil
}

type slowFile struct {
	vfs.File
	disk *slowDisk
}

func (f slowFile) ReadAt(b []byte, at int64) (int, error) {
	f.disk.waiting.Add(1)
	f.disk.gate.RLock()
	defer f.disk.gate.RUnlock()
	f.disk.waiting.Add(-1)
	return f.File.ReadAt(b, at)
}

func runOnSlowDisk(t *testing.T) (*beacon, *slowDisk) {
	disk := &slowDisk{FS: vfs.NewMem()}
	return run(t, onDisk(disk)), disk
}

func TestWokenPollIsAnsweredWithoutReadingTheLog(t *testing.T) {
	b, disk := runOnSlowDisk(t)
	waiting, pinging := wait(bob, wire.Wait{}), ping(bob, 0)
	waiter, pinger := b.park(waiting), b.park(pinging)
	b.atRest(2)
	disk.stall(t)

	sent := b.send(bob, 1)

	sameRecords(t, recordsOf(parsePage(t, waiter.expect(wire.StatusOK, waiting), wire.Wait{}.Cursor)), sent...)
	sameRecords(t, parseList(t, pinger.expect(wire.StatusOK, pinging)), sent...)
}

func TestReadPipelinedBehindAWriteHoldsUpNoOtherWriter(t *testing.T) {
	b, disk := runOnSlowDisk(t)
	resume := disk.stall(t)
	record := newRecord(alice)
	write, read := tell(record, bob), peek(bob)
	c := b.dial().write(write.packet, read.packet)
	c.expect(wire.StatusOK, write)
	eventually(t, "the Peek waits for the disk", func() bool { return disk.waiting.Load() > 0 })

	b.send(carol, 3)

	resume()
	sameRecords(t, parseList(t, c.expect(wire.StatusOK, read)), record)
}
