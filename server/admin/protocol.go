package admin

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

type operation string

const (
	opSummary      operation = "summary"
	opMailbox      operation = "mailbox"
	opMailboxes    operation = "mailboxes"
	opVerify       operation = "verify"
	opRetire       operation = "retire"
	opPin          operation = "hold"
	opImport       operation = "import"
	opFeed         operation = "feed"
	opKeys         operation = "keys"
	opCoins        operation = "coins"
	opPurge        operation = "purge"
	opBlock        operation = "block"
	opUnblock      operation = "unblock"
	opBlocks       operation = "blocks"
	opRetention    operation = "retention"
	opSetRetention operation = "set-retention"
)

// request has the arguments of every operation. After an upgrade the running beacon may be older than
// the command. It ignores an argument that it does not know, so a new argument needs a new operation,
// which that beacon refuses with the advice to restart it.
type request struct {
	Operation operation
	Mailbox   qmail.Mailbox
	Device    qmail.Device
	Top       int
	Purge     engine.Purge
	Blocks    []engine.Block
	After     engine.Position
	From      engine.Offset
	Follow    bool
	Filter    Filter
	Stream    bool // The client takes a mailbox's Tells one by one. opMailbox is refused without it.
	Tells     []ImportedTell
	Preview   bool
	Retention time.Duration
	Keys      []keyChange `json:",omitempty"`
}

// reply has at most one field set. The last of a connection is a result or an error.
type reply struct {
	Progress *[2]int64            `json:",omitempty"` // Bytes done, and bytes in all.
	Event    *engine.Event        `json:",omitempty"`
	Tell     *engine.HeldTell     `json:",omitempty"`
	Count    *engine.MailboxCount `json:",omitempty"`
	Passed   *engine.Position     `json:",omitempty"` // Of an event that the filter left out.
	Warning  string               `json:",omitempty"`
	Damage   *engine.Damage       `json:",omitempty"`
	Result   json.RawMessage      `json:",omitempty"`
	Error    string               `json:",omitempty"`
}

// withAddress calls use with an address for the socket in dir. An address has room for about a hundred
// bytes, so a deeper directory is reached through a descriptor.
func withAddress(dir string, use func(address string) error) error {
	const longest = 100
	address := engine.ControlSocket(dir)
	looksAbstract := address[0] == '@' // Go takes that for a name in the abstract namespace.
	if len(address) <= longest && !looksAbstract {
		return use(address)
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(engine.ControlSocket(fmt.Sprintf("/proc/self/fd/%d", f.Fd())))
}
