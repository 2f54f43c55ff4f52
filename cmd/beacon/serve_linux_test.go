package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/internal/ports"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// workplace is a folder in which shell lines run the real binary, on free ports unless they say otherwise.
type workplace struct {
	t   *testing.T
	dir string
}

func (w workplace) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w workplace) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(w.t.Context(), scriptPatience)
	w.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir = w.dir
	cmd.Env = append(os.Environ(), "BEACON_LISTEN=127.0.0.1:0", "BEACON_ADMIN=127.0.0.1:0", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (w workplace) run(line string) {
	w.t.Helper()
	if out, err := w.command(line).CombinedOutput(); err != nil {
		w.t.Fatalf("%s: %v\n%s", line, err, out)
	}
}

type served struct {
	*exec.Cmd
	log     *bufio.Scanner
	address string
}

// serve runs a line that ends in "exec beacon serve", and returns once the server is ready.
func (w workplace) serve(line string) served {
	w.t.Helper()
	s := served{Cmd: w.command(line)}
	stderr, err := s.StderrPipe()
	w.check(err)
	w.check(s.Start())
	w.t.Cleanup(func() { _ = s.Wait() })
	s.log = bufio.NewScanner(stderr)
	s.address = w.awaitLog(s, `msg=listening listen=(\S+) admin=\S+:[1-9]`)[1]
	w.awaitLog(s, "msg=ready")
	return s
}

func (w workplace) awaitLog(s served, pattern string) []string {
	w.t.Helper()
	for s.log.Scan() {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(s.log.Text()); match != nil {
			return match
		}
		w.t.Log(s.log.Text())
	}
	w.t.Fatalf("the log ended without %q", pattern)
	return nil
}

func (w workplace) stop(s served) {
	w.t.Helper()
	w.check(s.Process.Signal(syscall.SIGTERM))
	w.awaitLog(s, "msg=stopped")
	w.check(s.Wait())
}

// contents describes every file but those in "busy", which a running server owns.
func (w workplace) contents() map[string]string {
	files := map[string]string{}
	w.check(filepath.WalkDir(w.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.Name() == "busy" {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err == nil {
			data, _ := os.ReadFile(path)
			files[path] = fmt.Sprint(info.Mode(), info.ModTime(), sha256.Sum256(data))
		}
		return err
	}))
	return files
}

func TestBadStartGetsOneClearLineAndChangesNothing(t *testing.T) {
	w := workplace{t, t.TempDir()}
	w.run("beacon mailbox add 1@bit --data old --raida-id 14 && touch file && mkdir -m 500 sealed")
	w.run("cp -r old newer && sed -i '/format/s/[0-9][0-9]*/99/' newer/STORE")
	busy := w.serve("exec beacon serve --data busy")
	cases := map[string]string{
		"--listen " + busy.address:        "port is in use.*--listen",
		"--admin " + busy.address:         "port is in use.*--admin",
		"--data busy":                     "busy.* in use",
		"--data file":                     "file",
		"--data file/below":               "not a directory",
		"--data old":                      "RAIDA 14",
		"--data newer --raida-id 14":      "format",
		"--coins nowhere":                 "coin folder nowhere does not exist",
		"--coins file":                    "coin folder file is a file",
		"--raida-id 25":                   "--raida-id.* from 0 to 24",
		"--retention 0":                   "--retention must be",
		"--retention 30":                  "--retention.*not a duration",
		"--reap-interval=-1s":             "--reap-interval.*not a duration",
		"--max-hold 2d":                   "--max-hold must be",
		"--max-tells-per-mailbox 0":       "--max-tells-per-mailbox must be",
		"--max-parked-per-mailbox 0":      "--max-parked-per-mailbox must be",
		"--rate-limit=-1":                 "--rate-limit.*not a count",
		"--segment-size 1KiB":             "--segment-size must be",
		"--min-free-disk lots":            "--min-free-disk.*not a size",
		"--legacy sometimes":              "--legacy must be",
		"--legacy upstream":               "needs --upstream",
		"--listen 50011":                  "--listen must be HOST:PORT",
		"--upstream 127.0.0.1:0":          "--upstream must be HOST:PORT",
		"--legacy-reply-counter sideways": "--legacy-reply-counter must be",
	}
	if os.Geteuid() != 0 {
		cases["--data sealed/data"] = "permission denied"
	}
	before := w.contents()
	for flags, want := range cases {
		out, err := w.command("exec beacon serve " + flags).CombinedOutput()
		if err == nil || !regexp.MustCompile(`^beacon: .*`+want+`.*\n$`).Match(out) {
			t.Errorf("%s: ended with %v and said %q, want one line with %q", flags, err, out, want)
		}
		if after := w.contents(); !maps.Equal(before, after) {
			t.Errorf("%s changed the disk", flags)
			before = after
		}
	}
	w.stop(busy)
}

func TestServiceManagerHearsOfReadinessAndShutdown(t *testing.T) {
	w := workplace{t, t.TempDir()}
	name := fmt.Sprintf("@beacon-test-%d", os.Getpid())
	manager, err := net.ListenPacket("unixgram", name)
	w.check(err)
	defer manager.Close()
	w.check(manager.SetDeadline(time.Now().Add(scriptPatience)))
	w.stop(w.serve("NOTIFY_SOCKET=" + name + " exec beacon serve"))
	for _, want := range []string{"READY=1", "STOPPING=1"} {
		message := make([]byte, 100)
		n, _, err := manager.ReadFrom(message)
		if err != nil || string(message[:n]) != want {
			t.Fatalf("heard %q (%v), want %s", message[:n], err, want)
		}
	}
}

func TestStoreKeepsItsDescriptorsWhenClientsTakeAllOthers(t *testing.T) {
	w := workplace{t, t.TempDir()}
	w.run("beacon mailbox add 1@bit")
	key, err := coins.ReadKey(filepath.Join(w.dir, "00060000000001.key"))
	w.check(err)
	s := w.serve("ulimit -n 96 && exec beacon serve --segment-size 64KiB --rate-limit 0")
	caller := wire.Caller{RAIDA: 11, Mailbox: key.Mailbox, AN: key.ANs[11]}
	var conns []net.Conn
	for range 120 {
		conn, err := net.Dial("tcp", s.address)
		w.check(err)
		defer conn.Close()
		w.check(conn.SetDeadline(time.Now().Add(scriptPatience)))
		echo, _ := caller.AppendEcho(nil)
		_, err = conn.Write(echo)
		w.check(err)
		conns = append(conns, conn)
	}
	wantOK := func(conn net.Conn) {
		var header [wire.HeaderSize]byte
		if _, err := io.ReadFull(conn, header[:]); err != nil || wire.Status(header[2]) != wire.StatusOK {
			t.Fatalf("status %d (%v)", header[2], err)
		}
	}
	w.awaitLog(s, "new connections must wait")
	wantOK(conns[0])
	for i := range 600 { // Enough to need several new segments.
		tell, _ := caller.AppendTellEnvelope(nil, qmail.SampleRecord(qmail.GUID{byte(i), byte(i >> 8)}, key.Mailbox, 1), qmail.EnvelopeTo(key.Mailbox))
		_, err = conns[0].Write(tell)
		w.check(err)
		wantOK(conns[0])
	}
	for _, conn := range conns[1:] {
		wantOK(conn)
		conn.Close()
	}
	w.stop(s)
}

func TestManualHasEveryFlagOfServeWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/server.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, flag := range kong.Must(&serveVerb{}, kong.NoDefaultHelp()).Model.Flags {
		row := "| `--" + flag.Name + "` | "
		if flag.HasDefault {
			row += "`" + flag.Default + "` |"
		}
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/server.md lacks the row %s", row)
		}
		if want := "BEACON_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); len(flag.Envs) != 1 || flag.Envs[0] != want {
			t.Errorf("--%s has the variables %v, want %s", flag.Name, flag.Envs, want)
		}
	}
}

func TestDailyAllowanceHasAFlagAndGoesWithTheRateLimit(t *testing.T) {
	w := workplace{t, t.TempDir()}
	w.run("beacon mailbox add 1@bit")
	key, err := coins.ReadKey(filepath.Join(w.dir, "00060000000001.key"))
	w.check(err)
	caller := wire.Caller{RAIDA: 11, Mailbox: key.Mailbox, AN: key.ANs[11]}
	tell, _ := caller.AppendTellEnvelope(nil, qmail.SampleRecord(qmail.GUID{1}, key.Mailbox, 1), qmail.EnvelopeTo(key.Mailbox))
	for flags, want := range map[string]wire.Status{
		"--daily-allowance 1":                wire.StatusLimited,
		"--daily-allowance 1 --rate-limit 0": wire.StatusOK,
		"--daily-allowance 0":                wire.StatusOK,
	} {
		s := w.serve("exec beacon serve " + flags)
		conn, err := net.Dial("tcp", s.address)
		w.check(err)
		w.check(conn.SetDeadline(time.Now().Add(scriptPatience)))
		var header [wire.HeaderSize]byte
		for range 2 {
			_, err = conn.Write(tell)
			w.check(err)
			_, err = io.ReadFull(conn, header[:])
			w.check(err)
		}
		if got := wire.Status(header[2]); got != want {
			t.Errorf("%s: the second Tell got %d, want %d", flags, got, want)
		}
		w.check(conn.Close())
		w.stop(s)
	}
}

func TestNodeThatWaitsForNATSExtendsItsStartAndTellsTheServiceManagerWhy(t *testing.T) {
	w := workplace{t, t.TempDir()}
	name := fmt.Sprintf("@beacon-test-%d-nats", os.Getpid())
	manager, err := net.ListenPacket("unixgram", name)
	w.check(err)
	defer manager.Close()
	w.check(manager.SetDeadline(time.Now().Add(scriptPatience)))
	var reserved ports.Set
	defer reserved.Release()
	nobody, err := reserved.Reserve()
	w.check(err)

	node := w.command(fmt.Sprintf("NOTIFY_SOCKET=%s exec beacon serve --nats %s --cluster one", name, nobody))
	w.check(node.Start())
	want := regexp.MustCompile(`^EXTEND_TIMEOUT_USEC=\d+\nSTATUS=Waiting: cannot connect to NATS at .*refused$`)
	message := make([]byte, 1000)
	for heard := 0; heard < 2; {
		n, _, err := manager.ReadFrom(message)
		w.check(err)
		if want.Match(message[:n]) {
			heard++
		}
	}
	w.check(node.Process.Signal(syscall.SIGTERM))
	w.check(node.Wait())
}
