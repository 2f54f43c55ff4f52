package admin

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server"
)

func TestFindingsPutTheCauseFirst(t *testing.T) {
	me, other := qmail.Mailbox{Serial: 2}, qmail.Mailbox{Serial: 66}
	refused := func(from, to qmail.Mailbox, reason string) []server.NonDelivery {
		return []server.NonDelivery{{Time: time.Now(), Sender: from, Recipient: to, Reason: reason}}
	}
	for want, change := range map[string]func(*Mailbox){
		"ok: It holds 2 Tells. The last came from 66@bit":     func(*Mailbox) {},
		"critical: This address is not issued":                func(m *Mailbox) { m.Issued = new(false) },
		"critical: Its coin cannot be read":                   func(m *Mailbox) { m.CoinError = "short page" },
		"critical: The mailbox is full":                       func(m *Mailbox) { m.Quota = 2 },
		"critical: It holds 1 damaged Tell":                   func(m *Mailbox) { m.Damaged = 1 },
		"warning: This address is blocked as a sender, for e": func(m *Mailbox) { m.Blocks = []engine.Block{{Sender: me}} },
		"warning: This address is blocked as a sender, for 6": func(m *Mailbox) { m.Blocks = []engine.Block{{Sender: me, To: &other}} },
		"info: It gets no mail from 66@bit":                   func(m *Mailbox) { m.Blocks = []engine.Block{{Sender: other, To: &me}} },
		"warning: 1 recent Tell to it did not arrive, because the sender was blocked. The last was from 66@bit": func(m *Mailbox) {
			m.NonDeliveries = refused(other, me, "blocked")
		},
		"warning: 1 recent Tell from it did not arrive, because the recipient's mailbox was full. The last was to 66@bit": func(m *Mailbox) {
			m.NonDeliveries = refused(me, other, "at_quota")
		},
		"warning: The latest Tells may be missing":            func(m *Mailbox) { m.Behind = "out of touch" },
		"info: No device is listening":                        func(m *Mailbox) { m.ParkedPolls = 0 },
		"info: No device has acked":                           func(m *Mailbox) { m.Devices = nil },
		"info: Its mail is here, but device 3 has yet to ack": func(m *Mailbox) { m.Devices[0].Unacked = 1 },
		"info: It holds no Tell":                              func(m *Mailbox) { m.Tells, m.Latest = 0, nil },
		"ok: It holds 2 Tells. The last":                      func(m *Mailbox) { m.ParkedPolls, m.SilentNodes = 0, []string{"b"} },
	} {
		box := Mailbox{
			Mailbox: me, Issued: new(true), Tells: 2, Devices: []Device{{Device: 3, Acked: 2}},
			Digest:   Digest{Latest: []Tell{{RecordFacts: &RecordFacts{Sender: other}, Published: time.Now()}}},
			Activity: Activity{Running: true, Quota: 10, ParkedPolls: 1},
		}
		change(&box)
		first := findingsOf(&box)[0]
		if got := string(first.Severity) + ": " + first.Text; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEveryReasonOfANonDeliveryHasItsWords(t *testing.T) {
	page, err := os.ReadFile("../../docs/server.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Reason | Meaning |")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := regexp.MustCompile("(?m)^\\| `(\\w+)`").FindAllStringSubmatch(table, -1)
	if len(rows) != len(causes) {
		t.Errorf("the manual has %d reasons, and %d have words", len(rows), len(causes))
	}
	for _, row := range rows {
		if causes[row[1]] == "" {
			t.Errorf("%s has no words", row[1])
		}
	}
}
