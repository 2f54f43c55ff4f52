// Package limit has the counters that keep one client from taking what belongs to all.
// Everything in it is safe for concurrent use.
//
// A time.Duration that is called now, or that names a moment, is a reading of the caller's monotonic clock.
package limit
