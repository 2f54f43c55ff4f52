package fuzz

import "time"

// changeRetention lengthens the retention, by the call or by the option. Once that is accepted, neither
// a crash nor a shorter option may take it back, so Tells outlive the usual retention.
func (s *sim) changeRetention() {
	long := oneOf(s, 5*retention, year)
	if held := s.model.Deliveries; len(held) > 0 {
		long += held[0].Age // The oldest may be due already, and must outlive this step too.
	}
	defer func() { s.opts.Retention = retention }()
	if s.chance(50) {
		s.note("the retention is set to %s", long)
		if s.failed("a change of the retention", s.engine.SetRetention(long)) {
			return
		}
		s.doubts = nil
	} else {
		s.note("a start is given a retention of %s", long)
		s.stop()
		s.opts.Retention = long
		s.start()
		if s.engine == nil || s.excused || s.full {
			return
		}
	}
	s.crashSomehow()
	s.stop()
	s.opts.Retention = oneOf(s, 0, time.Second, retention)
	s.start()
	if s.engine == nil || s.process.Crashed() {
		return
	}
	if got := s.engine.Retention(); got != long {
		s.t.Fatalf("a retention lasts until it is changed, but it is %s and not %s", got, long)
	}
	s.tally["a change of the retention"]++
	if s.chance(50) && !s.excused && !s.full {
		s.run(2 * retention)
		s.calmly(func() {
			must(s.t, s.engine.Upkeep())
			s.settle(false, nil) // It allows for no expiry.
		})
	}
}

// resumeUsualRetention gives each step the retention that the model knows. The store has another
// after changeRetention, and if its first start could not log the option.
func (s *sim) resumeUsualRetention() {
	if s.engine.Retention() == retention {
		return
	}
	s.note("the retention is set back")
	s.freeDisk()
	must(s.t, s.engine.SetRetention(retention))
	s.doubts = nil
}
