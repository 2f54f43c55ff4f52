package model

import (
	"slices"
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// The simulation takes any change for a write to the log, and the engine logs no repeated ack.
func TestARepeatedAckChangesNothing(t *testing.T) {
	var mailbox qmail.Mailbox
	guid := qmail.GUID{1}
	s := Store{Deliveries: []Delivery{{Mailbox: mailbox, Record: qmail.SampleRecord(guid, mailbox, 0), Version: 1}}}
	for range 2 {
		results := s.Ack(engine.Acknowledgement{Mailbox: mailbox, Device: 7, Acks: []qmail.Ack{{GUID: guid, Version: 1}}})
		if by := s.Deliveries[0].AckedBy; !slices.Equal(results, []qmail.AckResult{qmail.Acked}) || !slices.Equal(by, []qmail.Device{7}) {
			t.Fatalf("got %v and acks by %v, want one ack by device 7", results, by)
		}
	}
}
