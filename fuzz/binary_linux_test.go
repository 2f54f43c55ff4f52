package fuzz

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// installation is the real binary, with a store and the keys of its users.
type installation struct {
	t                   *testing.T
	binary, data, coins string
	keys                []coins.Key
	server              *exec.Cmd
	address             string
	logged              journal
}

func TestRealBinary(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "beacon")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../cmd/beacon").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Run("loses nothing when killed under load", func(t *testing.T) { killUnderLoad(install(t, binary, t.TempDir())) })
	t.Run("outlives a full disk", func(t *testing.T) { fillRealDisk(install(t, binary, smallDisk(t))) })
	t.Run("outlives full disks as a cluster", func(t *testing.T) { fillRealDisksOfPeers(t, binary) })
}

func install(t *testing.T, binary, dir string) *installation {
	in := &installation{t: t, binary: binary, data: filepath.Join(dir, "data"), coins: t.TempDir()}
	for serial := range qmail.Serial(8) {
		key := coins.Key{Mailbox: qmail.Mailbox{Serial: serial + 1}}
		_, _ = rand.Read(key.ANs[raida][:])
		must(t, coins.Apply(in.coins, []coins.Change{{Mailbox: key.Mailbox, To: &key.ANs[raida]}}))
		in.keys = append(in.keys, key)
	}
	t.Cleanup(func() {
		in.end(syscall.SIGKILL)
		if t.Failed() {
			t.Log(in.logged.String())
		}
	})
	return in
}

func (in *installation) serve(flags ...string) { in.awaitReady(in.launch(flags...)) }

func (in *installation) launch(flags ...string) (stderr io.Reader) {
	in.server = exec.Command(in.binary, append([]string{
		"serve", "--data", in.data, "--coins", in.coins, "--listen", "127.0.0.1:0", "--admin", "off", "--log-format", "json",
		"--rate-limit", "0", "--min-free-disk", "0", "--segment-size", "64KiB",
	}, flags...)...)
	stderr, err := in.server.StderrPipe()
	must(in.t, err)
	must(in.t, in.server.Start())
	return stderr
}

func (in *installation) awaitReady(stderr io.Reader) {
	for lines := bufio.NewScanner(io.TeeReader(stderr, &in.logged)); lines.Scan(); {
		var line struct{ Msg, Listen string }
		_ = json.Unmarshal(lines.Bytes(), &line)
		switch line.Msg {
		case "listening":
			in.address = line.Listen
		case "ready":
			go func() { _, _ = io.Copy(&in.logged, stderr) }()
			return
		}
	}
	in.t.Fatal("the beacon did not start")
}

func (in *installation) end(signal syscall.Signal) {
	if in.server != nil && in.server.Process != nil {
		_ = in.server.Process.Signal(signal)
		_ = in.server.Wait()
	}
	in.server = nil
}

func (in *installation) verify() {
	if out, err := exec.Command(in.binary, "verify", "--data", in.data).CombinedOutput(); err != nil {
		in.t.Fatalf("beacon verify: %v: %s", err, out)
	}
}

func (in *installation) connect(user int) *client.Client {
	c, err := client.New(in.keys[user], client.Server{RAIDA: raida, Address: in.address}, client.Options{Timeout: time.Minute})
	must(in.t, err)
	in.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (in *installation) fetch(c *client.Client, after qmail.Cursor) (entries []wire.Entry) {
	for {
		p, err := c.Wait(in.t.Context(), 0, wire.Wait{Cursor: after, NoPark: true})
		must(in.t, err)
		if p.CursorExpired {
			in.t.Fatalf("cursor %s of %s has expired", after, c.Mailbox())
		}
		entries, after = append(entries, p.Entries...), p.Next
		if !p.Truncated() {
			return entries
		}
	}
}

func (in *installation) eventually(what string, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			in.t.Fatalf("waited a minute for %s", what)
		}
	}
}

// diary is what a user who writes to their own mailbox has been told.
type diary struct {
	records []qmail.Record // Accepted, but for the last if inDoubt.
	inDoubt bool
	acked   map[qmail.GUID]bool
	cursor  qmail.Cursor
	fetched int // Tells up to the cursor.
}

// keepWriting sends, fetches and acks until the beacon is gone.
func (d *diary) keepWriting(t *testing.T, c *client.Client, accepted *atomic.Int64) (err error) {
	for err == nil {
		record := qmail.SampleRecord(guid(len(d.records)), c.Mailbox(), 0)
		d.records, d.inDoubt = append(d.records, record), true
		if err = c.Tell(t.Context(), record, c.Mailbox()); err != nil {
			break
		}
		d.inDoubt = false
		accepted.Add(1)
		if len(d.records)%3 != 0 {
			continue
		}
		var p wire.Page
		if p, err = c.Wait(t.Context(), 0, wire.Wait{Cursor: d.cursor}); err == nil {
			d.cursor, d.fetched = p.Next, d.fetched+len(p.Entries)
			_, err = c.Ack(t.Context(), 0, qmail.Ack{GUID: record.GUID(), Version: 1})
			d.acked[record.GUID()] = err == nil
		}
	}
	return err
}

func (d *diary) check(in *installation, c *client.Client) {
	entries := in.fetch(c, qmail.Cursor{})
	if d.inDoubt && len(entries) == len(d.records)-1 {
		d.records = d.records[:len(entries)]
	}
	d.inDoubt = false
	if len(entries) != len(d.records) {
		in.t.Fatalf("%s holds %d Tells, and %d were accepted", c.Mailbox(), len(entries), len(d.records))
	}
	for i, e := range entries {
		acked, tried := d.acked[e.Record.GUID()]
		if !bytes.Equal(e.Record, d.records[i]) || acked && !e.Acked || e.Acked && !tried {
			in.t.Fatalf("Tell %d of %s is %v with acked %t, want %v with %t", i, c.Mailbox(), e.Record, e.Acked, d.records[i], acked)
		}
	}
	if rest := in.fetch(c, d.cursor); d.fetched+len(rest) != len(entries) {
		in.t.Fatalf("%s fetched %d Tells and its cursor finds %d more, of %d", c.Mailbox(), d.fetched, len(rest), len(entries))
	}
}

func killUnderLoad(in *installation) {
	busy := []string{"--reap-interval", "50ms", "--compress-after", "1ms"}
	diaries := make([]diary, len(in.keys))
	for i := range diaries {
		diaries[i].acked = map[qmail.GUID]bool{}
	}
	in.serve(busy...)
	for round := range int64(5) {
		var accepted atomic.Int64
		var users sync.WaitGroup
		for i := range diaries {
			c := in.connect(i)
			users.Go(func() {
				if err := diaries[i].keepWriting(in.t, c, &accepted); !errors.Is(err, client.ErrUnreachable) {
					in.t.Errorf("a request failed for another reason than the kill: %v", err)
				}
			})
		}
		func() {
			defer users.Wait()
			defer in.end(syscall.SIGKILL)
			in.eventually("the load", func() bool { return accepted.Load() >= 200+100*round })
		}()
		in.serve(busy...)
		for i := range diaries {
			diaries[i].check(in, in.connect(i))
		}
	}
	in.end(syscall.SIGTERM)
	in.verify()
}

func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("cannot mount a small file system: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func fillRealDisk(in *installation) {
	t, d := in.t, &diary{}
	in.serve()
	c := in.connect(0)
	refused := func() bool {
		record := qmail.SampleRecord(guid(len(d.records)), c.Mailbox(), 0)
		err := c.Tell(t.Context(), record, c.Mailbox())
		if refusal, ok := errors.AsType[*client.StatusError](err); ok && refusal.Status == wire.StatusDiskRefused {
			return true
		}
		must(t, err)
		d.records = append(d.records, record)
		return false
	}
	for range 300 {
		refused()
	}
	hog := filepath.Join(filepath.Dir(in.data), "hog")
	if err := os.WriteFile(hog, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	in.eventually("status 194", refused)
	d.check(in, c)

	in.end(syscall.SIGKILL)
	in.serve()
	c = in.connect(0)
	if entries := in.fetch(c, qmail.Cursor{}); len(entries) != len(d.records) {
		t.Fatalf("after a start on the full disk %d of %d Tells are served", len(entries), len(d.records))
	}
	in.eventually("status 194", refused)

	must(t, os.Remove(hog))
	in.eventually("a Tell to be taken again", func() bool { return !refused() })
	d.check(in, c)
	in.end(syscall.SIGTERM)
	in.verify()
}
