package fuzz

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/beacon/beacon/internal/ports"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/wire"
)

// realPeers is a cluster with the built-in NATS, each of whose peers has a small disk.
type realPeers struct {
	t         *testing.T
	file      string
	addresses []string
	nodes     []*installation
}

func foundRealPeers(t *testing.T, binary string) *realPeers {
	p := &realPeers{t: t, file: filepath.Join(t.TempDir(), "cluster.json")}
	var reserved ports.Set
	t.Cleanup(reserved.Release)
	for range 3 {
		address, err := reserved.Reserve()
		must(t, err)
		p.addresses = append(p.addresses, address.String())
		p.nodes = append(p.nodes, install(t, binary, smallDisk(t)))
	}
	for _, in := range p.nodes {
		in.coins = p.nodes[0].coins
		in.keys = p.nodes[0].keys
	}
	found := exec.Command(binary, "cluster", "init", "--data", p.nodes[0].data, "--coins", p.nodes[0].coins,
		"--peers", strings.Join(p.addresses, ","), "--cluster-file", p.file)
	if out, err := found.CombinedOutput(); err != nil {
		t.Fatalf("beacon cluster init: %v: %s", err, out)
	}
	return p
}

func (p *realPeers) serve() {
	var outputs []io.Reader
	for i, in := range p.nodes {
		outputs = append(outputs, in.launch("--cluster-file", p.file, "--node", p.addresses[i]))
	}
	for i, in := range p.nodes {
		in.awaitReady(outputs[i])
	}
}

// takeEveryByte fills each disk with a file of the given name.
func (p *realPeers) takeEveryByte(name string) (files []string) {
	for _, in := range p.nodes {
		file := filepath.Join(filepath.Dir(in.data), name)
		if err := os.WriteFile(file, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			p.t.Fatalf("filling the disk gave %v", err)
		}
		files = append(files, file)
	}
	return files
}

// awaitTell sends Tells until one is accepted, or refused with 194, as is wanted.
func (p *realPeers) awaitTell(what string, wantsRefusal bool) {
	in := p.nodes[0]
	c := in.connect(1)
	sent := 0
	in.eventually(what, func() bool {
		sent++
		err := c.Tell(p.t.Context(), qmail.SampleRecord(guid(sent), c.Mailbox(), 0), c.Mailbox())
		if !wantsRefusal {
			return err == nil
		}
		refusal, ok := errors.AsType[*client.StatusError](err)
		return ok && refusal.Status == wire.StatusDiskRefused
	})
}

func fillRealDisksOfPeers(t *testing.T, binary string) {
	p := foundRealPeers(t, binary)
	p.serve()
	c := p.nodes[0].connect(0)
	kept := &diary{records: []qmail.Record{qmail.SampleRecord(guid(0), c.Mailbox(), 0)}}
	p.nodes[0].eventually("a Tell to be taken", func() bool { return c.Tell(t.Context(), kept.records[0], c.Mailbox()) == nil })

	hogs := p.takeEveryByte("hog")
	p.awaitTell("status 194", true)
	for _, in := range p.nodes {
		in.end(syscall.SIGKILL)
	}
	hogs = append(hogs, p.takeEveryByte("second-hog")...)
	p.serve()
	for _, in := range p.nodes {
		kept.check(in, in.connect(0))
	}
	p.awaitTell("status 194 after a start on full disks", true)

	for _, hog := range hogs {
		must(t, os.Remove(hog))
	}
	p.awaitTell("a Tell to be taken again", false)
}
