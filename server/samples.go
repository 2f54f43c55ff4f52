package server

import "time"

// Sample describes the few seconds up to its Time, on this server alone.
type Sample struct {
	Time time.Time `json:"time"`

	// Each counts replies, so a Tell to three recipients counts once. A Tell is refused if its status is not
	// that of success. A read is a wait, a Ping, a Peek or a beacon_status.
	TellsPerSecond   float64 `json:"tells_per_second"`
	ReadsPerSecond   float64 `json:"reads_per_second"`
	RefusedPerSecond float64 `json:"refused_per_second"`

	// Each is zero if there was no such request. Polls that parked are left out.
	TellP50Seconds float64 `json:"tell_p50_seconds"`
	TellP99Seconds float64 `json:"tell_p99_seconds"`
	ReadP50Seconds float64 `json:"read_p50_seconds"`
	ReadP99Seconds float64 `json:"read_p99_seconds"`

	// Each is zero until the store is open.
	ParkedPolls int   `json:"parked_polls"`
	UsedBytes   int64 `json:"used_bytes"` // By the log and the index.
	FreeBytes   int64 `json:"free_bytes"`
}

// Samples returns those of the last hour whose Time is later than after, oldest first. There is one for every
// five seconds since the server started.
func (s *Server) Samples(after time.Time) []Sample {
	samples := []Sample{}
	readings := s.history.all()
	for i := 1; i < len(readings); i++ {
		sample := sampleBetween(readings[i-1], readings[i])
		if sample.Time.After(after) {
			samples = append(samples, sample)
		}
	}
	return samples
}

func sampleBetween(from, to *reading) Sample {
	seconds := max(to.at-from.at, time.Millisecond).Seconds()
	tellTimes := to.tellTimes.Since(from.tellTimes)
	readTimes := to.readTimes.Since(from.readTimes)
	return Sample{
		// A browser keeps only milliseconds, and must be able to name the last sample that it has.
		Time:             to.time.Truncate(time.Millisecond),
		TellsPerSecond:   float64(to.acceptedTells-from.acceptedTells) / seconds,
		ReadsPerSecond:   float64(to.reads-from.reads) / seconds,
		RefusedPerSecond: float64(to.refusedTells-from.refusedTells) / seconds,
		TellP50Seconds:   tellTimes.Quantile(0.5),
		TellP99Seconds:   tellTimes.Quantile(0.99),
		ReadP50Seconds:   readTimes.Quantile(0.5),
		ReadP99Seconds:   readTimes.Quantile(0.99),
		ParkedPolls:      to.store.Parked,
		UsedBytes:        to.store.LogBytes + to.store.IndexBytes,
		FreeBytes:        to.store.FreeDiskBytes,
	}
}
