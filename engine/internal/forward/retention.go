package forward

import "time"

// Retention asks for a retention. It is a request by itself, and gets one result.
type Retention struct {
	To       time.Duration
	ByOption bool // It comes from the standby's flag, which cannot shorten the retention.
}

// Append encodes the request.
func (r Retention) Append(b []byte) []byte {
	return be.AppendUint64(append(b, retentionKind, flag(r.ByOption)), uint64(r.To))
}

// ParseRetention returns false for any other request.
func ParseRetention(b []byte) (Retention, bool) {
	r := reader{rest: b}
	kind := r.byte()
	var request Retention
	request.ByOption = r.byte() != 0
	request.To = time.Duration(be.Uint64(r.take(8)))
	return request, kind == retentionKind && !r.failed && len(r.rest) == 0 && request.To > 0
}
