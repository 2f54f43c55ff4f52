package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/internal/durable"
	"github.com/beacon/beacon/server/admin"
	"github.com/beacon/beacon/server/admin/api"
)

type tokenVerbs struct {
	Add    tokenAddVerb    `cmd:"" help:"Make a token for the admin API, and write it to a file."`
	List   tokenListVerb   `cmd:"" help:"List the tokens."`
	Remove tokenRemoveVerb `cmd:"" help:"Remove a token, and end all that is using it."`
}

type tokenAddVerb struct {
	storeFlags
	Name      string      `arg:"" help:"Whose it is, like alice or push-gateway. Each change is recorded with it."`
	Role      tokens.Role `required:"" placeholder:"ROLE" help:"read (look at everything), operator (also make changes) or hints (only the stream of hints)."`
	TokenFile string      `required:"" placeholder:"FILE" help:"Where the token goes. If the file holds one already, that one is added."`
}

func (*tokenAddVerb) Help() string {
	return `Works on a running beacon, and in a cluster the token is then good on every node. The beacon keeps only a hash, so the file is the token's only copy: keep it private. Under sudo, the file is the calling user's. To use one token on both beacons of a mailbox, add the same file on each.

Examples:

    beacon token add alice --role operator --token-file alice.token
    beacon token add push-gateway --role hints --token-file gateway.token --data /var/lib/beacon`
}

func (v *tokenAddVerb) Validate() error {
	if v.Name == "" { // The parser says that it is missing.
		return nil
	}
	return tokens.CheckName(v.Name)
}

func (v *tokenAddVerb) Run(ctx context.Context) error {
	r := tokenAddReport{Name: v.Name, Role: v.Role, File: v.TokenFile}
	err := v.withStore(ctx, engine.Options{}, func(store admin.Store) error {
		secret, isNew, err := v.secret()
		if err != nil {
			return err
		}
		r.Added, err = store.AddToken(ctx, tokens.Token{Name: v.Name, Role: v.Role, Hash: secret.Hash()})
		if isNew && isConflict(err) { // After any other error the token may be in force, and this file is its only copy.
			return errors.Join(err, os.Remove(v.TokenFile))
		}
		return err
	})
	if err != nil {
		return interrupted(ctx, err, "the same command finishes the work")
	}
	return printReport(r, v.JSON)
}

func isConflict(err error) bool {
	problem, isProblem := errors.AsType[*api.Problem](err)
	return errors.Is(err, tokens.ErrConflict) || isProblem && problem.Status == http.StatusConflict
}

// secret reads the token's file, or else writes a new one. An empty file, as mktemp makes, counts as none.
func (v *tokenAddVerb) secret() (secret tokens.Secret, isNew bool, err error) {
	info, err := os.Stat(v.TokenFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return "", false, fmt.Errorf("--token-file: %w", err)
	case !info.Mode().IsRegular():
		return "", false, fmt.Errorf("--token-file must name a file, and %s is none", v.TokenFile)
	case info.Size() > 0:
		secret, err = readToken(v.TokenFile)
		return secret, false, err
	default:
		if err := os.Remove(v.TokenFile); err != nil { // Others may be able to read it.
			return "", false, fmt.Errorf("--token-file: %w", err)
		}
	}
	secret = tokens.NewSecret()
	if err := writePrivate(v.TokenFile, secret.Reveal()+"\n"); err != nil {
		return "", false, fmt.Errorf("--token-file: %w", err)
	}
	return secret, true, nil
}

// writePrivate makes a new file that only its owner can read, and returns once that is on disk.
func writePrivate(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err := errors.Join(err, giveToSudoUser(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return durable.SyncDir(vfs.Default, filepath.Dir(path))
}

// giveToSudoUser lets whoever ran the command with sudo read the file without it.
func giveToSudoUser(file *os.File) error {
	user, userErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	group, groupErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if usedSudo := os.Geteuid() == 0 && userErr == nil && groupErr == nil; !usedSudo {
		return nil
	}
	return file.Chown(user, group)
}

type tokenAddReport struct {
	Name  string      `json:"name"`
	Role  tokens.Role `json:"role"`
	File  string      `json:"file"`
	Added bool        `json:"added"` // False if the beacon had it already.
}

func (r tokenAddReport) describe(w io.Writer) {
	if r.Added {
		printRow(w, "Added the token %s, with the role %s. It is in %s, which is its only copy.", r.Name, r.Role, r.File)
	} else {
		printRow(w, "The token in %s is known already, as %s with the role %s.", r.File, r.Name, r.Role)
	}
}

type tokenListVerb struct{ adminFlags }

func (*tokenListVerb) Help() string {
	return `Examples:

    beacon token list --data /var/lib/beacon
    beacon token list --url https://beacon.example:51011 --token-file alice.token --json`
}

func (v *tokenListVerb) Run(ctx context.Context) error {
	var r tokenListReport
	err := v.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) (err error) {
		r.Tokens, err = store.Tokens(ctx)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	return printReport(r, v.JSON)
}

type tokenListReport struct {
	Tokens []admin.Token `json:"tokens"`
}

func (r tokenListReport) describe(w io.Writer) {
	if len(r.Tokens) > 0 {
		printRow(w, "NAME\tROLE\tADDED")
	}
	for _, t := range r.Tokens {
		printRow(w, "%s\t%s\t%s", t.Name, t.Role, timeText(t.Added))
	}
	printRow(w, "%s.", countOf(len(r.Tokens), "token"))
}

type tokenRemoveVerb struct {
	adminFlags
	Name string `arg:"" help:"The token's name, as beacon token list shows it."`
}

func (*tokenRemoveVerb) Help() string {
	return `Works on a running beacon. By the time that this ends, every node refuses the token and sends nothing more to its streams and consoles. Do the same on the second beacon.

Examples:

    beacon token remove alice
    beacon token remove alice --url https://beacon.example:51011 --token-file bob.token`
}

func (v *tokenRemoveVerb) Validate() error {
	if v.Name == "" { // The parser says that it is missing.
		return nil
	}
	return tokens.CheckName(v.Name)
}

func (v *tokenRemoveVerb) Run(ctx context.Context) error {
	err := v.withStore(ctx, engine.Options{}, func(store admin.Store) error { return store.RemoveToken(ctx, v.Name) })
	if err != nil {
		return interrupted(ctx, err, "run it again to be sure")
	}
	return printReport(tokenRemoveReport{Removed: v.Name}, v.JSON)
}

type tokenRemoveReport struct {
	Removed string `json:"removed"`
}

func (r tokenRemoveReport) describe(w io.Writer) { printRow(w, "Removed the token %s.", r.Removed) }
