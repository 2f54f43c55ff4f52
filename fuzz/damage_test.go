package fuzz

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/qmail"
)

const (
	headerSize   = 4096 // A segment starts with two.
	threeFiles   = 400  // Tells that fill two segments and part of a third.
	tellsInBlock = 16<<10/352 + 2
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func TestTornTailRecoversUnattended(t *testing.T) {
	for name, tear := range map[string]func(b []byte, at int) []byte{
		"short":   func(b []byte, at int) []byte { return b[:at] },
		"zeroed":  func(b []byte, at int) []byte { clear(b[at:]); return b },
		"garbage": func(b []byte, at int) []byte { return append(b[:at], noise(70_000)...) },
		"holed":   func(b []byte, at int) []byte { copy(b[at:], "a hole"); return b },
	} {
		for _, into := range []int{-22, -8, 0, 200} { // From the frame's header to the middle of the record.
			t.Run(fmt.Sprint(name, into), func(t *testing.T) {
				r := newRig(t)
				r.publish(4)
				kept := r.read(qmail.Cursor{}).Next
				r.publish(1)
				r.crash(disk.PowerLoss)
				segment, position := r.locate(4)
				r.alter(segment, func(b []byte) []byte { return tear(b, position+into) })

				r.start()
				r.wantLogged("cut an unfinished batch", segment)
				r.publish(1)
				r.restart()
				r.wantLost(4)
				r.wantSound()
				if p := r.read(kept); p.CursorExpired || len(p.Tells) != 1 {
					t.Fatalf("a cursor from before the tear finds %d Tells, expired %t", len(p.Tells), p.CursorExpired)
				}
			})
		}
	}
}

func TestGarbageAfterTheTailCostsNothing(t *testing.T) {
	r := newRig(t)
	r.publish(3)
	r.crash(disk.PowerLoss)
	segment, position := r.locate(2)
	r.alter(segment, func(b []byte) []byte {
		end := position + len(r.records[2])
		return slices.Concat(b[:end], b[2*headerSize:end], noise(1000)) // Good frames in the wrong place, too.
	})
	r.start()
	r.wantLost()
	r.wantSound()
}

func TestDamageBeforeTheTailCostsOnlyThatRecord(t *testing.T) {
	withAndWithoutIndex(t, func(t *testing.T, start func(*rig)) {
		r := newRig(t)
		r.publish(threeFiles)
		r.stop()
		// One Tell for each byte of a frame's header and the event's, and the last before a clean stop.
		damaged := []int{}
		for back := range 30 {
			damaged = append(damaged, 5+13*back)
			segment, position := r.locate(damaged[back])
			r.flip(segment, position-back)
		}
		damaged = append(damaged, threeFiles-1)
		r.flip(r.locate(threeFiles - 1))

		start(r)
		r.publish(1)
		r.wantLost(damaged...)
		r.wantLogged("the log is damaged", "checksum mismatch")
		status, err := r.Status(bob, 0)
		must(t, err)
		if status.Retained != len(r.records)-len(damaged) || r.Stats().DamagedRecords != uint64(len(damaged)) {
			t.Fatalf("%d Tells and %d damaged records are counted, with %d of %d damaged", status.Retained, r.Stats().DamagedRecords, len(damaged), len(r.records))
		}
	})
}

func TestDamageIsNotCutAsATornTail(t *testing.T) {
	r := newRig(t)
	r.publish(3)
	r.crash(disk.PowerLoss)
	r.flip(r.locate(1))
	r.start()
	r.wantLost(1)
	r.wantLogged("the log is damaged")
}

func TestRetryMendsADamagedTell(t *testing.T) {
	withAndWithoutIndex(t, func(t *testing.T, start func(*rig)) {
		r := newRig(t)
		r.publish(2)
		r.stop()
		r.flip(r.locate(1))
		start(r)
		must(t, r.send(r.records[1]))
		r.wantLost()
		r.stop()
		start(r)
		r.wantLost()
	})
}

func TestOneBadHeaderCostsNoRecord(t *testing.T) {
	for _, copyAt := range []int{0, headerSize} {
		r := newRig(t)
		r.publish(threeFiles)
		r.stop()
		for _, segment := range r.files("log") {
			r.flip(segment, copyAt+30)
		}
		if v := r.verifyStopped(); len(v.Damage) != len(r.files("log")) || len(v.Mismatches) > 0 {
			t.Fatalf("Verify found %+v, want one bad header in each segment", v)
		}
		r.start()
		r.wantLost()
	}
}

func TestLostSegmentIsReportedAndTheRestIsServed(t *testing.T) {
	for name, lose := range map[string]func(r *rig, segment string){
		"missing":     func(r *rig, segment string) { r.disk.Delete(segment) },
		"empty":       func(r *rig, segment string) { r.disk.Put(segment, nil) },
		"bad headers": func(r *rig, segment string) { r.flip(segment, 30); r.flip(segment, headerSize+30) },
	} {
		for which := range 2 {
			t.Run(fmt.Sprint(name, " ", which), func(t *testing.T) {
				withAndWithoutIndex(t, func(t *testing.T, start func(*rig)) {
					r := newRig(t)
					r.publish(threeFiles)
					r.stop()
					segment := r.files("log")[which]
					lost := r.within(segment)
					lose(r, segment)
					if v := r.verifyStopped(); len(v.Damage) != 1 || v.Damage[0].File != segment {
						t.Fatalf("Verify found %v, want damage in %s", v.Damage, segment)
					}
					start(r)
					r.wantLogged("the log is damaged", path.Base(segment)) // Before anybody asks for its Tells.
					r.wantLost(lost...)

					r.age(retention + time.Second)
					r.restart()
					r.wantSound()
				})
			})
		}
	}
}

// The engine read the headers when it started, and may hold the file open.
func TestVerifyOfARunningStoreFindsWhatTheNextStartWould(t *testing.T) {
	for name, harm := range map[string]func(r *rig, segment string){
		"missing":      func(r *rig, segment string) { r.disk.Delete(segment) },
		"both headers": func(r *rig, segment string) { r.flip(segment, 30); r.flip(segment, headerSize+30) },
		"one header":   func(r *rig, segment string) { r.flip(segment, headerSize+30) },
	} {
		for _, open := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", open), func(t *testing.T) {
				r := newRig(t)
				r.publish(threeFiles)
				if open {
					r.wantLost()
				}
				segment := r.files("log")[1]
				harm(r, segment)
				running, err := r.Verify(t.Context(), nil)
				must(t, err)
				r.stop()
				stopped := r.verifyStopped()
				if len(running.Damage) != 1 || len(stopped.Damage) != 1 || *running.Damage[0] != *stopped.Damage[0] {
					t.Fatalf("Verify found %v in the running store, and %v in the stopped one", running.Damage, stopped.Damage)
				}
			})
		}
	}
}

func TestLostLastSegmentIsReportedAndItsCursorsExpire(t *testing.T) {
	r := newRig(t)
	r.publish(threeFiles)
	cursor := r.read(qmail.Cursor{}).Next
	r.stop()
	segment, _ := r.locate(threeFiles - 1)
	lost := r.within(segment)
	r.disk.Delete(segment)
	if v := r.verifyStopped(); v.Sound() {
		t.Fatal("Verify found nothing")
	}
	r.start()
	r.wantLogged("the log's end is missing")
	r.publish(threeFiles / 2) // Past the cursor's offset.
	r.wantLost(lost...)
	if !r.read(cursor).CursorExpired {
		t.Fatal("a cursor into the lost segment would skip the Tells that took its place")
	}
}

func TestTruncatedSegmentCostsOnlyItsEnd(t *testing.T) {
	withAndWithoutIndex(t, func(t *testing.T, start func(*rig)) {
		r := newRig(t)
		r.publish(threeFiles)
		r.stop()
		segment, position := r.locate(100)
		lost := r.within(segment)[100:]
		r.alter(segment, func(b []byte) []byte { return b[:position+1] })
		start(r)
		r.wantLost(lost...)
		r.wantLogged("the log is damaged")
	})
}

func TestDamageInACompressedSegmentCostsAtMostItsBlock(t *testing.T) {
	withAndWithoutIndex(t, func(t *testing.T, start func(*rig)) {
		r := newRig(t, compressing)
		r.publish(threeFiles)
		r.age(time.Minute)
		r.stop()
		segment := r.files("log")[0]
		good, noticed := r.disk.Image()[segment], 0
		if path.Ext(segment) != ".segz" {
			t.Fatalf("%s was not compressed", segment)
		}
		harmless := []int{30, headerSize + 30, 2*headerSize + 7, 2*headerSize + 10, len(good) - 14, len(good) - 1} // Headers and tables.
		positions := slices.Clone(harmless)
		for at := 2*headerSize + 28; at < len(good)-100; at += 2311 {
			positions = append(positions, at)
		}
		for _, at := range positions {
			r.disk.Put(segment, good)
			r.flip(segment, at)
			start(r)
			if lost := r.lost(); len(lost) > 0 {
				noticed++
				if slices.Contains(harmless, at) || lost[len(lost)-1]-lost[0] >= tellsInBlock || r.Stats().DamagedRecords == 0 {
					t.Fatalf("a flipped bit at %d cost Tells %v, and %d damaged records are counted", at, lost, r.Stats().DamagedRecords)
				}
			}
			r.stop()
		}
		if noticed == 0 {
			t.Fatal("no flipped bit hit a record")
		}
	})
}

func TestCompressionKeepsDamageAsItIs(t *testing.T) {
	r := newRig(t, compressing)
	r.publish(threeFiles)
	r.flip(r.locate(7))
	r.age(time.Minute)
	r.stop()
	r.dropIndex()
	r.start()
	r.wantLost(7)
}

func TestVerifyNamesDamageAndRepairSetsItAside(t *testing.T) {
	r := newRig(t)
	r.publish(3)
	edit := qmail.SampleRecord(guid(1), alice, 1)
	must(t, r.send(edit))
	r.records = append(r.records, edit)
	r.publish(1)
	cursor := r.read(qmail.Cursor{}).Next
	r.stop()
	segment, position := r.locate(3)
	r.flip(segment, position)

	before := r.disk.Image()
	v := r.verifyStopped()
	if len(v.Damage) != 1 || v.Damage[0].File != segment || int64(position)-v.Damage[0].Position > 64 || len(v.Mismatches) == 0 {
		t.Fatalf("Verify found %+v, want damage in %s just before byte %d, and the index to differ", v, segment, position)
	}
	for name, contents := range r.disk.Image() {
		if strings.HasPrefix(name, dataDir) && !bytes.Equal(before[name], contents) {
			t.Fatalf("Verify changed %s", name)
		}
	}

	must(t, engine.Repair(t.Context(), dataDir, r.options(), v.Damage))
	r.disk.Crash(disk.PowerLoss)
	if aside := r.files("damaged"); len(aside) != 1 || !bytes.Contains(r.disk.Image()[aside[0]], edit[1:]) {
		t.Fatalf("the damaged bytes are not kept in %v", aside)
	}
	r.start()
	r.wantSound()
	r.wantLost(3) // The dropped edit brings back Tell 1.
	if !r.read(cursor).CursorExpired {
		t.Fatal("a cursor from before the repair would skip the Tell that came back")
	}
}

func TestInterruptedRepairCanBeRepeated(t *testing.T) {
	for at, struck := 0, true; struck; at += 3 {
		r := newRig(t)
		r.publish(3)
		cursor := r.read(qmail.Cursor{}).Next
		r.stop()
		r.flip(r.locate(1))
		damage, left := r.verifyStopped().Damage, at
		r.disk.Inject(func(disk.Op) disk.Fault {
			left--
			if left == -1 {
				return disk.PowerLoss
			}
			return disk.None
		})
		err := engine.Repair(t.Context(), dataDir, r.options(), damage)
		r.disk.Inject(nil)
		struck = left < 0
		if !struck {
			must(t, err)
		}
		if v := r.verifyStopped(); !v.Sound() {
			must(t, engine.Repair(t.Context(), dataDir, r.options(), v.Damage))
		}
		r.start()
		r.wantSound()
		r.wantLost(1)
		if len(r.files("damaged")) == 0 || !r.read(cursor).CursorExpired {
			t.Fatalf("after a power loss at operation %d the repair is only partly done", at)
		}
		r.stop()
	}
}
