//go:build linux

package load

import "fmt"

// StatusOf is a Status whose answer must be those counts.
func StatusOf(m Mailbox, want Counts) Request {
	return Request{Kind: Status, Tell: Tell{To: m}, Check: func(p Page) error {
		if p.Counts != want {
			return fmt.Errorf("its status is %+v instead of %+v", p.Counts, want)
		}
		return nil
	}}
}

// Totals is a Check that a list counts that many matching Tells, if the server counts them.
func Totals(want int) func(Page) error {
	return func(p Page) error {
		if p.Total != want && p.Total != Unknown {
			return fmt.Errorf("it counted %d matching Tells instead of %d", p.Total, want)
		}
		return nil
	}
}

// Lists is a Check that a list is the whole of the Tells, byte for byte, in any order.
func Lists(tells []Tell) func(Page) error {
	return func(p Page) error {
		listed := map[string]bool{}
		for _, record := range p.Records {
			listed[string(record)] = true
		}
		for _, t := range tells {
			if !listed[string(t.AppendRecord(nil))] {
				return fmt.Errorf("%w: it does not return the bytes of %s", ErrMissing, t.GUID())
			}
		}
		if len(p.Records) != len(tells) {
			return fmt.Errorf("it listed %d Tells instead of %d", len(p.Records), len(tells))
		}
		return Totals(len(tells))(p)
	}
}
