package server

import "fmt"

const (
	minDescriptors = 64
	maxDescriptors = 1 << 22 // More would only enlarge the table of connections.
)

// descriptors says how the process's limit on open files is shared out, so that clients cannot starve
// the store. What the fields leave over is for the standard streams, the listeners and the coin pages.
type descriptors struct {
	limit   int
	store   int // For the log and the index.
	gate    int // For questions to the upstream's gate.
	admin   int // For the admin port, and as many again for the control socket.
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
	others := min(d.limit/8, 320)
	d.admin = max((others-64)/2, 16) // Under a very low limit, that is more than was set aside.
	d.sockets = d.limit - d.store - d.gate - others
	return d, nil
}
