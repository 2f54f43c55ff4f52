package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server"
)

type mailboxVerbs struct {
	Add mailboxAddVerb `cmd:"" help:"Issue mailboxes and write their key files, or enrol existing keys."`
}

type mailboxAddVerb struct {
	Addresses []qmail.Mailbox `arg:"" optional:"" name:"address" help:"Mailboxes to issue, like 51.254@bit or 0:13310."`
	Key       []string        `sep:"none" placeholder:"FILE" help:"Enrol this .key or .bin file instead of making a key, as a second beacon needs. Repeatable."`
	Keys      string          `default:"." placeholder:"DIR" help:"Where new .key files go (default: the current folder)."`
	Data      string          `default:"./data" env:"BEACON_DATA" placeholder:"DIR" help:"Data directory, created if missing (default: ${default})."`
	RAIDA     *raidaFlag      `name:"raida-id" env:"BEACON_RAIDA_ID" placeholder:"ID" help:"The beacon's RAIDA id (default: the store's, or 11 for a new one)."`
}

func (*mailboxAddVerb) Help() string {
	return `Works beside a running beacon, which takes the new mailboxes at once, unless it has --coins. It never overwrites an issued coin or a key file. A key file is the mailbox's password and its only copy: keep it safe.

Examples:

    beacon mailbox add 1@bit 51.254@bit --keys keys
    beacon mailbox add --keys keys -- -2:13310
    beacon mailbox add --data second --raida-id 14 --key keys/00060000000001.key`
}

func (v *mailboxAddVerb) Validate() error {
	switch {
	case len(v.Addresses) == 0 && len(v.Key) == 0:
		return errors.New("name a mailbox to issue, like 1@bit, or a key to enrol with --key")
	case v.Data == "":
		return errors.New("--data must name a directory")
	}
	return nil
}

// enrolment is one mailbox's part of the job.
type enrolment struct {
	key      coins.Key
	file     string
	makeFile bool
	issued   bool // Already, with this key.
}

// Run checks every mailbox before it changes anything.
func (v *mailboxAddVerb) Run(ctx context.Context) error {
	raida, storeExists, err := v.raida()
	if err != nil {
		return err
	}
	enrolments, err := v.plan(raida)
	if err != nil {
		return fmt.Errorf("%w. Nothing was changed", err)
	}
	if !storeExists {
		if err := createStoreFor(ctx, v.Data, raida); err != nil {
			return err
		}
	}
	for _, e := range enrolments {
		if err := e.carryOut(server.EmbeddedCoins(v.Data), raida); err != nil {
			return err
		}
	}
	return nil
}

func (v *mailboxAddVerb) raida() (id qmail.RAIDA, storeExists bool, err error) {
	id, err = engine.ReadRAIDA(v.Data)
	switch missing := errors.Is(err, engine.ErrNoStore); {
	case missing && v.RAIDA != nil:
		return qmail.RAIDA(*v.RAIDA), false, nil
	case missing:
		return 11, false, nil
	case err == nil && v.RAIDA != nil && id != qmail.RAIDA(*v.RAIDA):
		return 0, true, fmt.Errorf("%s belongs to RAIDA %d, not %d; check --data and --raida-id", v.Data, id, *v.RAIDA)
	}
	return id, true, err
}

// createStoreFor records the RAIDA id, because the coins hold that RAIDA's ANs only. Served under
// another id they would refuse every key, and nothing would say why.
func createStoreFor(ctx context.Context, dir string, raida qmail.RAIDA) error {
	e, err := engine.Open(ctx, dir, engine.Options{RAIDA: &raida, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		return e.Close()
	}
	if id, readErr := engine.ReadRAIDA(dir); readErr == nil && id == raida {
		return nil // A server has just made it.
	}
	return err
}

func (v *mailboxAddVerb) plan(raida qmail.RAIDA) ([]enrolment, error) {
	wanted, err := v.keys()
	if err != nil {
		return nil, err
	}
	var folder *coins.Folder
	if _, err := os.Stat(server.EmbeddedCoins(v.Data)); !errors.Is(err, fs.ErrNotExist) {
		if folder, err = coins.OpenFolder(server.EmbeddedCoins(v.Data)); err != nil {
			return nil, err
		}
	}
	for i := range wanted {
		if err := wanted[i].check(folder, raida); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(wanted, func(e enrolment) bool { return e.makeFile }) {
		if err := checkWritable(v.Keys); err != nil {
			return nil, fmt.Errorf("no key can be saved in %s: %w; check --keys", v.Keys, err)
		}
	}
	return wanted, nil
}

// checkWritable tries a folder, or if that is yet to be made, the nearest one above it.
func checkWritable(dir string) error {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return checkWritable(filepath.Dir(dir))
	}
	f, err := os.CreateTemp(dir, ".beacon-")
	if err != nil {
		return errors.Unwrap(err) // Without the name of a file that the user never asked for.
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// keys finds or makes a key for each distinct mailbox. A key file that is already in place is
// used, so the verb can be repeated, also after an interruption.
func (v *mailboxAddVerb) keys() (wanted []enrolment, err error) {
	seen := map[qmail.Mailbox]coins.Key{}
	for _, file := range v.Key {
		key, err := coins.ReadKey(file)
		if err != nil {
			return nil, err
		}
		if earlier, repeated := seen[key.Mailbox]; !repeated {
			seen[key.Mailbox], wanted = key, append(wanted, enrolment{key: key, file: file})
		} else if earlier != key {
			return nil, fmt.Errorf("%s is a second, different key for %s", file, key.Mailbox)
		}
	}
	for _, m := range v.Addresses {
		if _, repeated := seen[m]; repeated {
			continue
		} else if len(v.Key) > 0 {
			return nil, fmt.Errorf("no file given with --key is the key of %s; enrol keys and issue new mailboxes in separate commands", m)
		}
		e, err := keyIn(v.Keys, m)
		if err != nil {
			return nil, err
		}
		seen[m], wanted = e.key, append(wanted, e)
	}
	return wanted, nil
}

func keyIn(dir string, m qmail.Mailbox) (enrolment, error) {
	file := filepath.Join(dir, coins.Key{Mailbox: m}.FileName())
	key, err := coins.ReadKey(file)
	if errors.Is(err, fs.ErrNotExist) {
		key.Mailbox = m
		for i := range key.ANs {
			_, _ = rand.Read(key.ANs[i][:]) // It never fails.
		}
		return enrolment{key: key, file: file, makeFile: true}, nil
	} else if err == nil && key.Mailbox != m {
		err = fmt.Errorf("%s holds the key of %s; move it away, or choose another folder with --keys", file, key.Mailbox)
	}
	return enrolment{key: key, file: file}, err
}

func (e *enrolment) check(folder *coins.Folder, raida qmail.RAIDA) error {
	m := e.key.Mailbox
	if m.Serial > coins.MaxSerial {
		return fmt.Errorf("%s cannot be issued: the highest mailbox is %s", m, qmail.Mailbox{Denomination: m.Denomination, Serial: coins.MaxSerial})
	}
	if folder == nil {
		return nil
	}
	an, err := folder.AN(m)
	switch {
	case errors.Is(err, coins.ErrNotIssued):
		return nil
	case err != nil:
		return err
	case e.makeFile:
		return fmt.Errorf("%s is already issued, and its key file is not %s; use the key made then, or choose another address", m, e.file)
	case !an.Equal(e.key.ANs[raida]):
		return fmt.Errorf("%s is already issued with a key other than %s, and an issued coin is never overwritten", m, e.file)
	}
	e.issued = true
	return nil
}

// carryOut saves the key first: a coin issued without its key file could never be used.
func (e *enrolment) carryOut(coinFolder string, raida qmail.RAIDA) error {
	m := e.key.Mailbox
	if e.issued {
		fmt.Printf("%s is already issued; its key is %s\n", m, e.file)
		return nil
	}
	if e.makeFile {
		if err := saveNewKey(e.file, e.key); err != nil {
			return fmt.Errorf("%s was not issued, because its key cannot be saved: %w; check --keys", m, err)
		}
	}
	if err := coins.Issue(coinFolder, m, e.key.ANs[raida]); err != nil {
		if e.makeFile && errors.Is(err, coins.ErrIssued) {
			_ = os.Remove(e.file) // Another command was quicker, so this key opens nothing.
		}
		return fmt.Errorf("issue %s: %w", m, err)
	}
	if e.makeFile {
		fmt.Printf("issued %s; its key is %s\n", m, e.file)
	} else {
		fmt.Printf("enrolled %s with the key %s\n", m, e.file)
	}
	return nil
}

func saveNewKey(path string, key coins.Key) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(key.FileContents())
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path)
		return err
	}
	if runtime.GOOS == "windows" { // It cannot sync a folder.
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
