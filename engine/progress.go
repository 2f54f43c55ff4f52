package engine

// progressSteps is the total that a purge and an unpurge report.
const progressSteps = 1000

// progressMeter reports a job's progress in thousandths. It reports none twice, never goes back, and
// keeps the last for a job that has finished.
type progressMeter struct {
	report   func(done, total int64) // It may be nil.
	reported int64
}

// progressPhase is the steps that one part of a job takes.
type progressPhase struct{ from, to int64 }

var wholeJob = progressPhase{0, progressSteps}

// advance notes how much of a phase is done. The total may be an estimate.
func (p *progressMeter) advance(phase progressPhase, done, total int64) {
	share := min(1, float64(done)/float64(max(1, total)))
	step := phase.from + int64(share*float64(phase.to-phase.from))
	p.reach(min(step, progressSteps-1))
}

func (p *progressMeter) finish() { p.reach(progressSteps) }

func (p *progressMeter) reach(step int64) {
	if p.report == nil || step <= p.reported {
		return
	}
	p.reported = step
	p.report(step, progressSteps)
}
