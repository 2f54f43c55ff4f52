package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// TestPeersRecoverFromFullDisks has another program take every byte, even what the nodes give up of their
// reserves, until the built-in NATS servers fail. Nobody restarts a node.
func TestPeersRecoverFromFullDisks(t *testing.T) {
	s := newBuiltInSite(t, "--rate-limit", "0", "--min-free-disk", "0", "--segment-size", "1MiB")
	for _, m := range s.machines {
		must(t, os.Mkdir(m.node.data, 0o700))
		must(t, syscall.Mount("tmpfs", m.node.data, "tmpfs", 0, "size=96m"))
		t.Cleanup(func() { must(t, syscall.Unmount(m.node.data, syscall.MNT_DETACH)) })
	}
	c := newCrowd(s)
	s.run(beacon(), "cluster", "init", "--data", s.machines[0].node.data)
	each(s.programs(), (*program).start)
	s.awaitWell(len(s.machines))
	c.start(*seed)

	for _, victims := range [][]*machine{s.machines[:1], s.machines} {
		c.awaitTells(c.acceptedByAll, "before the disks fill")
		s.fillUntilNATSFails(victims)
		for _, m := range victims {
			must(t, os.Remove(m.filler()))
		}
		began := time.Now()
		s.awaitWell(len(s.machines))
		t.Logf("all is well %.1f s after %d of the disks have space again", time.Since(began).Seconds(), len(victims))
	}
	c.awaitTells(c.acceptedByAll, "at the end")
	c.stop()
	c.check()
	s.checkLogs()
}

// fillUntilNATSFails returns once one of the machines has said so.
func (s *site) fillUntilNATSFails(machines []*machine) {
	failures := func() (count int) {
		for _, m := range machines {
			logged, err := os.ReadFile(m.node.data + ".log")
			must(s.t, err)
			count += bytes.Count(logged, []byte("the built-in NATS server has failed"))
		}
		return count
	}
	before := failures()
	block := make([]byte, 1<<20)
	s.await("a NATS server to fail", func() bool {
		for _, m := range machines {
			file, err := os.OpenFile(m.filler(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
			must(s.t, err)
			for err == nil {
				_, err = file.Write(block)
			}
			must(s.t, file.Close())
		}
		return failures() > before
	})
}

func (m *machine) filler() string { return filepath.Join(m.node.data, ".filler") }
