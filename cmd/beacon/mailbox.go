package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/beacon/beacon/cmd/beacon/internal/keystore"
	"github.com/beacon/beacon/cmd/beacon/internal/packaged"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin/api"
)

type mailboxVerbs struct {
	Add     mailboxAddVerb     `cmd:"" help:"Issue mailboxes and write their key files, or enrol existing keys."`
	Rekey   mailboxRekeyVerb   `cmd:"" help:"Give mailboxes new keys, and refuse the old ones."`
	Remove  mailboxRemoveVerb  `cmd:"" help:"Withdraw mailboxes, so that they can neither send, receive nor fetch."`
	List    mailboxListVerb    `cmd:"" help:"List the mailboxes, or the fullest."`
	Purge   mailboxPurgeVerb   `cmd:"" help:"Remove Tells from a mailbox, or a sender's from all."`
	Unpurge mailboxUnpurgeVerb `cmd:"" help:"Bring purged Tells back."`
}

// keyStoreFlags are those of the verbs that change the embedded key store.
type keyStoreFlags struct {
	storeFlags
	Addresses []string `arg:"" optional:"" sep:"none" name:"address" help:"Mailboxes like 51.254@bit or 0:13310, ranges like 0:1..100000, key files, or - for a list of these on standard input. At most 1,000,000, counting repeats."`

	selected  keystore.Selection
	fromStdin bool
}

// selectAll fails on a bad argument, and leaves standard input for when the verb runs.
func (f *keyStoreFlags) selectAll(keys []string) error {
	if len(f.Addresses)+len(keys) == 0 {
		return errors.New("name a mailbox like 1@bit, a range like 0:1..100, a key file, or - for a list on standard input")
	}
	for _, address := range f.Addresses {
		if address == "-" {
			f.fromStdin = true
		} else if err := f.selected.Add(address); err != nil {
			return err
		}
	}
	for _, path := range keys {
		if err := f.selected.AddKeys(path); err != nil {
			return err
		}
	}
	return nil
}

func (f *keyStoreFlags) readStdin(ctx context.Context) error {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr, "beacon: type the mailboxes, and then Ctrl-D")
	}
	read := make(chan error, 1)
	go func() { read <- f.selected.AddList(os.Stdin) }()
	select {
	case err := <-read:
		if err != nil {
			return fmt.Errorf("the list on standard input: %w. Nothing was changed", err)
		}
		return nil
	case <-ctx.Done(): // The list may be cut short, even if it has ended.
		return interrupted(ctx, ctx.Err(), nothingChanged)
	}
}

func (f *keyStoreFlags) change(ctx context.Context, raida *raidaFlag, work func(*keystore.Store) ([]keystore.Result, error)) ([]keystore.Result, error) {
	if f.fromStdin {
		if err := f.readStdin(ctx); err != nil {
			return nil, err
		}
	}
	store, err := keystore.Open(f.dir(), (*qmail.RAIDA)(raida))
	if err != nil {
		return nil, f.explainStore(err)
	}
	commit, err := api.ClusterKeys(f.dir())
	if err != nil {
		return nil, err
	}
	if commit != nil {
		store.Commit = commit
	}
	bar := newBar("mailboxes")
	defer bar.clear()
	store.OnProgress = bar.set
	results, err := work(store)
	return results, interrupted(ctx, err, "the same command finishes the work")
}

// checkKeysAreUsed refuses to change the embedded keys of a beacon that takes its keys from
// elsewhere. A running beacon says where, and for a stopped one the service's settings do.
func (f *keyStoreFlags) checkKeysAreUsed(ctx context.Context, store *storeChoice) (running bool, err error) {
	const consequence = "so they must be changed on the RAIDA. Nothing was changed"
	external, running := api.ExternalCoins(ctx, f.dir())
	if external != "" {
		return running, fmt.Errorf("the running beacon takes its keys from --coins %s, %s", external, consequence)
	}
	if running || store.service == nil {
		return running, nil
	}
	external = store.service.Settings["BEACON_COINS"]
	if external != "" && !packaged.SameDir(external, engine.CoinsDir(f.dir())) {
		return running, fmt.Errorf("the service takes its keys from BEACON_COINS=%s in %s, %s", external, store.service.SettingsFile, consequence)
	}
	return running, nil
}

// revoke is change for a verb after which old keys must no longer work.
func (f *keyStoreFlags) revoke(ctx context.Context, store *storeChoice, work func(*keystore.Store) ([]keystore.Result, error)) ([]keystore.Result, error) {
	if err := f.checkStore(); err != nil {
		return nil, err
	}
	running, err := f.checkKeysAreUsed(ctx, store)
	if err != nil {
		return nil, err
	}
	results, err := f.change(ctx, nil, work)
	if err == nil && running {
		time.Sleep(time.Second) // A beacon trusts its cache of ANs for less than this.
	}
	return results, err
}

type mailboxAddVerb struct {
	keyStoreFlags
	Key   []string   `sep:"none" placeholder:"FILE" help:"Enrol this .key or .bin file, or all those in this folder, instead of making keys, as a second beacon needs. Repeatable."`
	Keys  string     `default:"." placeholder:"DIR" help:"Where new .key files go (default: the current folder)."`
	RAIDA *raidaFlag `name:"raida-id" env:"BEACON_RAIDA_ID" placeholder:"ID" help:"The beacon's RAIDA id (default: the store's, or for a new one the service's, or 11)."`
}

func (*mailboxAddVerb) Help() string {
	return `Creates the store if there is none. A running beacon takes the new mailboxes at once. One that has --coins would never see them, so that is refused. It never overwrites an issued coin or a key file, and can be interrupted and repeated. A key file is the mailbox's password and its only copy: keep it safe.

Examples:

    beacon mailbox add 1@bit 51.254@bit --keys keys
    beacon mailbox add 0:1..100000 --keys keys
    beacon mailbox add --keys keys - <addresses.txt
    beacon mailbox add --keys keys -- -2:13310
    beacon mailbox add --data second --raida-id 14 --key keys`
}

func (v *mailboxAddVerb) Validate() error { return v.selectAll(v.Key) }

func (v *mailboxAddVerb) Run(ctx context.Context, store *storeChoice) error {
	if _, err := v.checkKeysAreUsed(ctx, store); err != nil {
		return err
	}
	results, err := v.change(ctx, v.RAIDA, func(s *keystore.Store) ([]keystore.Result, error) { return s.Add(ctx, &v.selected, v.Keys) })
	if err != nil {
		return err
	}
	return printReport(keysReport{Mailboxes: results, unchanged: "already issued"}, v.JSON)
}

type mailboxRekeyVerb struct {
	keyStoreFlags
	Key  []string `sep:"none" placeholder:"FILE" help:"Use this .key or .bin file, or all those in this folder, instead of making keys, as a second beacon needs. Repeatable."`
	Keys string   `default:"." placeholder:"DIR" help:"Where new .key files go (default: the current folder)."`
}

func (*mailboxRekeyVerb) Help() string {
	return `Works on a running beacon, which refuses the old key by the time that this ends. Tells, acks and cursors stay. The new key is saved before it is needed, and a file that had its name is kept as NAME.old-1. If it is interrupted, run it again. Then give the new key to the mailbox's second beacon with --key.

Examples:

    beacon mailbox rekey 51.254@bit --keys keys
    beacon mailbox rekey --data second --key keys/000600000033FE.key`
}

func (v *mailboxRekeyVerb) Validate() error { return v.selectAll(v.Key) }

func (v *mailboxRekeyVerb) Run(ctx context.Context, store *storeChoice) error {
	results, err := v.revoke(ctx, store, func(s *keystore.Store) ([]keystore.Result, error) { return s.Rekey(ctx, &v.selected, v.Keys) })
	if err != nil {
		return err
	}
	const advice = `Whoever had the old key could ack: "beacon device retire" shows a device every Tell again. Before a key goes to a new owner, run "beacon mailbox purge".`
	return printReport(keysReport{Mailboxes: results, unchanged: "already using that key", advice: advice}, v.JSON)
}

type mailboxRemoveVerb struct{ keyStoreFlags }

func (*mailboxRemoveVerb) Help() string {
	return `Works on a running beacon, which refuses the mailbox by the time that this ends. Key files stay, and "mailbox add" with the same key undoes it. Tells stay too until they expire, and go to whoever is issued the address next: "mailbox purge" removes them.

Examples:

    beacon mailbox remove 51.254@bit
    beacon mailbox remove --json 0:1000..1999`
}

func (v *mailboxRemoveVerb) Validate() error { return v.selectAll(nil) }

func (v *mailboxRemoveVerb) Run(ctx context.Context, store *storeChoice) error {
	results, err := v.revoke(ctx, store, func(s *keystore.Store) ([]keystore.Result, error) { return s.Remove(ctx, &v.selected) })
	if err != nil {
		return err
	}
	return printReport(keysReport{results, "not issued", `Held Tells stay until they expire, or "beacon mailbox purge" removes them.`}, v.JSON)
}

type keysReport struct {
	Mailboxes []keystore.Result `json:"mailboxes"`
	unchanged string            // What it means for this verb.
	advice    string
}

func (r keysReport) describe(w io.Writer) {
	const most = 100
	if len(r.Mailboxes) > most {
		r.describeTotals(w)
	} else {
		for _, m := range r.Mailboxes {
			printRow(w, "%s", r.line(m))
		}
	}
	if r.advice != "" {
		printRow(w, "%s", r.advice)
	}
}

func (r keysReport) line(m keystore.Result) string {
	line := fmt.Sprintf("%s %s", m.Outcome, m.Mailbox)
	switch m.Outcome {
	case keystore.Enrolled:
		return line + " with the key " + m.File
	case keystore.Unchanged:
		line = fmt.Sprintf("%s is %s", m.Mailbox, r.unchanged)
	}
	if m.File != "" {
		line += "; its key is " + m.File
	}
	if m.OldFile != "" {
		line += ", and the former one is " + m.OldFile
	}
	return line
}

func (r keysReport) describeTotals(w io.Writer) {
	counts := map[keystore.Outcome]int64{}
	for _, m := range r.Mailboxes {
		counts[m.Outcome]++
	}
	var totals []string
	for _, outcome := range []keystore.Outcome{keystore.Issued, keystore.Enrolled, keystore.Rekeyed, keystore.Removed, keystore.Unchanged} {
		if n := counts[outcome]; n > 0 && outcome == keystore.Unchanged {
			totals = append(totals, humanize.Comma(n)+" "+r.unchanged)
		} else if n > 0 {
			totals = append(totals, humanize.Comma(n)+" "+string(outcome))
		}
	}
	printRow(w, "%s\n...\n%s", r.line(r.Mailboxes[0]), r.line(r.Mailboxes[len(r.Mailboxes)-1]))
	printRow(w, "%s: %s.", countOf(len(r.Mailboxes), "mailbox"), strings.Join(totals, ", "))
}
