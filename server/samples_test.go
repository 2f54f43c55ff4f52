//go:build linux

package server

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

// withoutSockets runs a test on a fake clock, with a server that only keeps its history.
func withoutSockets(t *testing.T, test func(*testing.T, *Server)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := newServer(Options{})
		must(t, err)
		s.history.add(s.takeReading(nil))
		s.sweeper.Go(s.keepHistoryUntilStopped)
		defer s.sweeper.Wait()
		defer close(s.stopHistory)
		test(t, s)
	})
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestSampleHasTheRatesAndTimesOfItsOwnSeconds(t *testing.T) {
	withoutSockets(t, func(t *testing.T, s *Server) {
		wantJSON(t, s.Samples(time.Time{}), `[]`)
		reply := func(n int, command wire.Command, status wire.Status, spent time.Duration, wasParked bool) {
			for range n {
				s.metrics.observeRequest(command, status, spent, wasParked)
			}
		}
		reply(90, wire.CommandTell, wire.StatusOK, 2*time.Millisecond, false)
		reply(10, wire.CommandTell, wire.StatusLimited, 2*time.Second, false)
		reply(5, wire.CommandPeek, wire.StatusOK, time.Microsecond, false)
		reply(20, wire.CommandWait, wire.StatusOK, time.Minute, true)
		reply(7, wire.CommandAck, wire.StatusOK, time.Minute, false)
		sleep(2 * readingInterval)

		samples := s.Samples(time.Time{})
		busy, quiet := samples[0], samples[1]
		equal(t, "Tells a second", busy.TellsPerSecond, 18)
		equal(t, "refusals a second", busy.RefusedPerSecond, 2)
		equal(t, "reads a second", busy.ReadsPerSecond, 5)
		if busy.TellP50Seconds < .001 || busy.TellP50Seconds > .0025 || busy.TellP99Seconds < 1 || busy.TellP99Seconds > 2.5 {
			t.Errorf("the times of Tells are wrong in %+v", busy)
		}
		if busy.ReadP50Seconds <= 0 || busy.ReadP99Seconds <= busy.ReadP50Seconds || busy.ReadP99Seconds > .00005 {
			t.Errorf("the times of reads are wrong in %+v", busy)
		}
		quiet.Time = quiet.Time.UTC()
		wantJSON(t, quiet, `{"time":"2000-01-01T00:00:10Z","tells_per_second":0,"reads_per_second":0,"refused_per_second":0,`+
			`"tell_p50_seconds":0,"tell_p99_seconds":0,"read_p50_seconds":0,"read_p99_seconds":0,"parked_polls":0,"used_bytes":0,"free_bytes":0}`)
	})
}

func TestSamplesAndRankingsAreForgottenInTime(t *testing.T) {
	withoutSockets(t, func(t *testing.T, s *Server) {
		s.noteNonDelivery(newRecord(alice), miss{to: bob})
		sleep(3 * time.Hour)
		samples := s.Samples(time.Time{})
		equal(t, "the age of the first sample", time.Since(samples[0].Time), time.Hour)
		equal(t, "the number of samples", len(samples), 721)
		equal(t, "refusals in the last hour", s.Top(time.Hour, 1).Refused.Total, 0)
		equal(t, "refusals in the last day", s.Top(1000*time.Hour, 1).Refused.Total, 1)
		equal(t, "the seconds of that day", s.Top(MaxTopWindow, 1).Seconds, 3*3600)
	})
}

func TestSamplesGoOnAfterTheTimeThatAClientWasGiven(t *testing.T) {
	b := run(t, Options{})
	b.send(bob, 1)
	b.park(wait(carol, wire.Wait{}))
	b.addToHistory()
	samples := b.Samples(time.Time{})
	last := samples[len(samples)-1]
	if last.ParkedPolls != 1 || last.UsedBytes == 0 || last.FreeBytes == 0 {
		t.Errorf("the sample is %+v", last)
	}

	text, err := json.Marshal(last)
	must(t, err)
	var received Sample
	must(t, json.Unmarshal(text, &received))
	for _, sample := range b.Samples(time.UnixMilli(received.Time.UnixMilli())) {
		if !sample.Time.After(last.Time) {
			t.Errorf("the sample of %v comes again", sample.Time)
		}
	}
}
