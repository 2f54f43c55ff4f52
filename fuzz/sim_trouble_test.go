package fuzz

import (
	"strings"
	"testing/synctest"

	"github.com/beacon/beacon/fuzz/internal/disk"
)

// trouble is a fault that lies in wait for certain operations.
type trouble struct {
	fault   disk.Fault
	under   string    // A prefix of their paths.
	kind    disk.Kind // Any, if empty.
	after   int       // How many of them it lets pass.
	strikes int       // How many it then befalls.
}

func (s *sim) planTrouble() {
	s.trouble = trouble{
		fault:   oneOf(s, disk.IOError, disk.IOError, disk.NoSpace, disk.Kill, disk.PowerLoss),
		under:   oneOf(s, "", dataDir+"/log", dataDir+"/log", dataDir+"/index", backupDir),
		kind:    oneOf(s, "", "", "", disk.Sync, disk.Sync, disk.Write, disk.Read, disk.Remove),
		after:   s.rand.IntN(oneOf(s, 1, 4, 16, 64)),
		strikes: oneOf(s, 1, 1, 2, 8),
	}
	if s.trouble.fault == disk.Kill || s.trouble.fault == disk.PowerLoss {
		s.trouble.strikes = oneOf(s, 1, 1, 2)
	}
	if s.chance(25) { // A quarter of all trouble goes straight for the commit.
		s.trouble.under, s.trouble.kind, s.trouble.after = dataDir+"/log/", oneOf(s, disk.Write, disk.Sync, disk.Sync), 0
	}
	s.note("plan %+v", s.trouble)
}

// strike decides the fate of each file operation.
func (s *sim) strike(op disk.Op) disk.Fault {
	t := &s.trouble
	if t.strikes == 0 || !strings.HasPrefix(op.Path, t.under) || t.kind != "" && t.kind != op.Kind {
		return disk.None
	}
	t.after--
	if t.after >= 0 {
		return disk.None
	}
	t.strikes--
	s.excused = true
	s.tally[string(t.fault)]++
	s.note("!! %s at %s %s", t.fault, op.Kind, op.Path)
	return t.fault
}

// calmly keeps faults away from the simulation's own checks.
func (s *sim) calmly(do func()) {
	synctest.Wait()
	planned := s.trouble
	s.trouble = trouble{}
	do()
	synctest.Wait()
	s.trouble = planned
}

// failed reports whether a call failed, which it may only do for a reason.
func (s *sim) failed(call string, err error) bool {
	synctest.Wait()
	if err == nil {
		return false
	}
	s.note("%s failed: %v", call, err)
	if !s.excused && !s.full {
		s.t.Fatalf("nothing fails without a fault, but %s did: %v", call, err)
	}
	return true
}

func (s *sim) crash(how disk.Fault) {
	s.note("!! %s", how)
	s.disk.Crash(how)
}

func (s *sim) crashSomehow() { s.crash(oneOf(s, disk.Kill, disk.PowerLoss)) }

func (s *sim) fillDisk() {
	free := oneOf[int64](s, 0, 0, 4<<10, 16<<10, 64<<10)
	s.note("another program leaves %d bytes free", free)
	s.disk.SetFree(free)
	s.full = true
}

func (s *sim) freeDisk() {
	s.disk.SetFree(disk.Plenty)
	s.full, s.excused = false, s.excused || s.full
}

// heal takes the faults away. One round of upkeep must then make the engine well.
func (s *sim) heal() {
	s.note("heal")
	s.calmly(func() {
		if s.process.Crashed() {
			return
		}
		s.freeDisk()
		s.excused = false
		s.upkeep()
		s.keep(recoversByItself(s.engine), leavesNoFileBehind(s.engine, s.process))
	})
}
