package console_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/ports"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
)

// The mailboxes 1@bit to 99@bit are issued. These have a part in the tests.
const (
	alice    qmail.Serial = 1
	bob      qmail.Serial = 2
	carol    qmail.Serial = 3
	flooder  qmail.Serial = 66
	unissued qmail.Serial = 200
)

// beacon is a real "beacon serve" on loopback.
type beacon struct {
	t             *testing.T
	dir           string // Holds data/ and keys/.
	listen, admin string
	serveFlags    []string
	process       *exec.Cmd
}

func startBeacon(t *testing.T) *beacon {
	t.Helper()
	b := newBeacon(t)
	b.run("mailbox", "add", "0:1..99", "--keys", "keys")
	b.start()
	b.waitUntilReady()
	return b
}

func newBeacon(t *testing.T) *beacon {
	t.Helper()
	needBrowser(t)
	b := &beacon{t: t, dir: t.TempDir(), listen: reservePort(t), admin: reservePort(t)}
	t.Cleanup(b.kill)
	return b
}

func reservePort(t *testing.T) string {
	t.Helper()
	var reserved ports.Set
	t.Cleanup(reserved.Release)
	address, err := reserved.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	return address.String()
}

func (b *beacon) url(path string) string { return "http://" + b.admin + path }

func (b *beacon) command(args ...string) *exec.Cmd {
	command := exec.Command(binary, args...)
	command.Dir = b.dir
	command.Env = []string{"BEACON_DATA=data"}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// run runs a verb, and returns its standard output.
func (b *beacon) run(args ...string) string {
	b.t.Helper()
	var stderr bytes.Buffer
	command := b.command(args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		b.t.Fatalf("beacon %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(output)
}

func (b *beacon) start() {
	b.t.Helper()
	b.process = b.command(append([]string{"serve", "--listen", b.listen, "--admin", b.admin}, b.serveFlags...)...)
	b.process.Stderr = b.t.Output()
	if err := b.process.Start(); err != nil {
		b.t.Fatal(err)
	}
}

func (b *beacon) waitUntilReady() {
	b.t.Helper()
	eventually(b.t, func() error {
		response, err := http.Get(b.url("/readyz"))
		if err != nil {
			return err
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the beacon is not ready: %s", response.Status)
		}
		_, err = os.Stat(filepath.Join(b.dir, "data", "control.sock"))
		return err
	})
}

func (b *beacon) signal(signal syscall.Signal) {
	b.t.Helper()
	if err := b.process.Process.Signal(signal); err != nil {
		b.t.Fatal(err)
	}
}

func (b *beacon) kill() {
	if b.process == nil || b.process.Process == nil {
		return
	}
	_ = b.process.Process.Kill()
	_ = b.process.Wait()
	b.process = nil
}

// addToken returns the token's secret.
func (b *beacon) addToken(name, role string) string {
	b.t.Helper()
	file := filepath.Join(b.dir, name+".token")
	b.run("token", "add", name, "--role", role, "--token-file", file)
	secret, err := os.ReadFile(file)
	if err != nil {
		b.t.Fatal(err)
	}
	return strings.TrimSpace(string(secret))
}

// loginLink is what "beacon console" prints.
func (b *beacon) loginLink() string {
	b.t.Helper()
	printed := b.run("console")
	link := regexp.MustCompile(`http://\S+#login=\S+`).FindString(printed)
	if link == "" {
		b.t.Fatalf("beacon console printed no link:\n%s", printed)
	}
	return link
}

// connect returns a mail client, which the caller closes.
func (b *beacon) connect(serial qmail.Serial) *client.Client {
	b.t.Helper()
	key, err := coins.ReadKey(filepath.Join(b.dir, "keys", fmt.Sprintf("000600%08X.key", uint32(serial))))
	if err != nil {
		b.t.Fatal(err)
	}
	c, err := client.New(key, client.Server{RAIDA: 11, Address: b.listen}, client.Options{})
	if err != nil {
		b.t.Fatal(err)
	}
	return c
}

func (b *beacon) tryTell(from qmail.Serial, to ...qmail.Serial) error {
	b.t.Helper()
	sender := b.connect(from)
	defer sender.Close()
	locker, _ := qmail.ParseLocker("K7M-Q2XD")
	record, err := qmail.Draft{
		GUID:      qmail.NewGUID(),
		Sender:    sender.Mailbox(),
		Timestamp: qmail.Timestamp(time.Now().Unix()),
		Locker:    locker,
		Servers:   []qmail.ServerEntry{{RAIDA: 3, Address: netip.MustParseAddrPort("192.0.2.3:50003")}},
		Files:     []qmail.FileEntry{{Type: qmail.FileMeta, Size: 120}, {Type: qmail.FileBody, Size: 2048}},
	}.Record()
	if err != nil {
		b.t.Fatal(err)
	}
	var recipients []qmail.Mailbox
	for _, serial := range to {
		recipients = append(recipients, qmail.Mailbox{Serial: serial})
	}
	return sender.Tell(b.t.Context(), record, recipients...)
}

func (b *beacon) tell(from qmail.Serial, to ...qmail.Serial) {
	b.t.Helper()
	if err := b.tryTell(from, to...); err != nil {
		b.t.Fatalf("a Tell from %d@bit to %v: %v", from, to, err)
	}
}

func (b *beacon) wantRefused(from, to qmail.Serial) {
	b.t.Helper()
	var refusal *client.StatusError
	if err := b.tryTell(from, to); !errors.As(err, &refusal) {
		b.t.Fatalf("a Tell from %d@bit to %d@bit: %v, want a refusal", from, to, err)
	}
}

// wantTells asks as the mailbox's owner would.
func (b *beacon) wantTells(mailbox qmail.Serial, want int) {
	b.t.Helper()
	owner := b.connect(mailbox)
	defer owner.Close()
	info, err := owner.Status(b.t.Context(), 0)
	if err != nil {
		b.t.Fatal(err)
	}
	if info.Retained != want {
		b.t.Fatalf("%d@bit holds %d Tells, want %d", mailbox, info.Retained, want)
	}
}
