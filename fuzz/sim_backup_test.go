package fuzz

import (
	"strings"

	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/fuzz/internal/model"
)

const backupDir = "/mnt/backup"

// backups is what the backup may restore to: the last complete one, then each that failed since.
type backups struct {
	stores   []*model.Store
	complete bool // There has been one.
}

// backup gives upkeep a chance to take the files away before they are copied.
func (s *sim) backup() {
	s.note("backup")
	source, release, err := backup.Hold(s.engine)
	if s.failed("the hold", err) {
		return
	}
	defer release()
	held := s.model.Clone()
	if s.chance(50) {
		s.upkeep()
	}
	_, err = backup.Update(s.t.Context(), dataDir, source, backupDir, backup.Options{FS: s.process})
	if !s.failed("the backup", err) {
		s.backups = backups{complete: true}
	}
	s.backups.stores = append(s.backups.stores, held)
}

// restore loses the store and gets it back, however many attempts that takes.
func (s *sim) restore() {
	if !s.backups.complete {
		return
	}
	s.stop()
	s.freeDisk()
	lost := s.disk.Image()
	s.disk.Delete(dataDir)
	for {
		s.note("restore")
		_, err := backup.Restore(s.t.Context(), backupDir, dataDir, backup.Options{FS: s.newProcess().FS})
		if !s.failed("the restore", err) {
			break
		}
		if s.disk.Exists(dataDir + "/log") { // It failed at the very end, and will not overwrite that.
			s.disk.Delete(dataDir)
		}
	}
	s.tally["a restore"]++
	if s.chance(50) {
		s.note("the index of the lost future is copied in")
		for name, contents := range lost {
			if strings.HasPrefix(name, dataDir+"/index/") {
				s.disk.Put(name, contents)
			}
		}
	}
	var stores []*model.Store
	for _, store := range s.backups.stores {
		stores = append(stores, store.Clone())
		stores[len(stores)-1].Stop()
	}
	s.model, s.doubts = stores[0], stores[1:]
}
