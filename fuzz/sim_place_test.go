package fuzz

import (
	"maps"
	"path"
	"slices"
	"testing/synctest"
)

// displace has an operator move the log or its newest segment away, and often leave a copy in its
// place, while Tells come in. Then it is put back, or the copy stays and the beacon is killed.
func (s *sim) displace() {
	const away = "/away"
	synctest.Wait()
	image, target := s.disk.Image(), path.Join(dataDir, "log")
	copies := slices.DeleteFunc(slices.Sorted(maps.Keys(image)), func(name string) bool {
		return path.Dir(name) != target || path.Ext(name) != ".seg" && path.Ext(name) != ".segz"
	})
	if len(copies) == 0 {
		return
	}
	if s.chance(50) {
		copies = copies[len(copies)-1:]
		target = copies[0]
	}
	copied := s.chance(70)
	s.note("!! %s is moved away, leaving a copy: %t", target, copied)
	s.disk.Move(target, away)
	for i := 0; copied && i < len(copies); i++ {
		s.disk.Put(copies[i], image[copies[i]])
	}
	s.excused = true
	s.tally["a displaced log"]++

	s.write()
	synctest.Wait()
	if copied && s.chance(50) {
		s.crashSomehow()
		s.disk.Delete(away)
	} else {
		s.note("it is put back")
		s.disk.Move(away, target)
	}
}
