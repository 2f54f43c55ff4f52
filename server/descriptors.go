package server

import "fmt"

const (
	minDescriptors = 64
	maxDescriptors = 1 << 22 // More would only enlarge the table of connections.
)

// descriptors says how the process's limit on open files is shared out, so that clients cannot starve
// the store. What the fields leave over is for the standard streams, the listeners, the coin pages, and
// the connections to the admin port and the control socket.
type descriptors struct {
	limit   int
	store   int // For the log and the index.
	gate    int // For questions to the upstream's gate.
	sockets int // For clients, and for the upstream ends of relays.
	relays  int // The part of sockets that accepting leaves free, so that a relay can reach the upstream.
}

func shareDescriptors(limit int, hasUpstream bool) (descriptors, error) {
	if limit < minDescriptors {
		return descriptors{}, fmt.Errorf("the process may open only %d files and needs %d; raise the limit (ulimit -n)", limit, minDescriptors)
	}
	d := descriptors{limit: min(limit, maxDescriptors)}
	d.store = min(max(d.limit/8, 48), 2048)
	if hasUpstream {
		d.gate = min(d.limit/32, 64)
		d.relays = d.limit / 32
	}
	leftOver := min(d.limit/8, 64)
	d.sockets = d.limit - d.store - d.gate - leftOver
	return d, nil
}
