package main

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/cmd/beacon/internal/draft"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// A sample points at no mail, so a fee for it would buy nothing.
func TestOnlyARealMailOffersAFee(t *testing.T) {
	key := coins.Key{Mailbox: qmail.Mailbox{Serial: 1}}
	keyFile := filepath.Join(t.TempDir(), key.FileName())
	if err := os.WriteFile(keyFile, key.FileContents(), 0o600); err != nil {
		t.Fatal(err)
	}
	for mail, wantFee := range map[string]bool{"": false, "--locker L --stripe 1 --file meta:1 --file body:1": true} {
		for _, fee := range []string{"2@bit=FEE-CODE", "2@bit --fee-locker FEE-CODE"} {
			address, requests := acceptOneTell(t, key.ANs[11])
			args := append([]string{"tell", "--key", keyFile, "--server", "11=" + address}, strings.Fields(fee+" "+mail)...)
			if status := run(args); status != 0 {
				t.Fatalf("%q ended with %d", args, status)
			}
			if offered := bytes.Contains(<-requests, []byte("FEE-CODE")); offered != wantFee {
				t.Errorf("%q offered a fee: %t", args, offered)
			}
		}
	}
}

// acceptOneTell answers 250 to one request, and hands over its decrypted body.
func acceptOneTell(t *testing.T, an qmail.AN) (address string, bodies <-chan []byte) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	received := make(chan []byte, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		header := make([]byte, wire.HeaderSize)
		_, _ = io.ReadFull(conn, header)
		request, _ := wire.Server{RAIDA: 11}.ParseHeader(header)
		body := make([]byte, request.BodySize)
		_, _ = io.ReadFull(conn, body)
		status := request.Open(body, an)
		_, _ = conn.Write(request.AppendStatus(nil, status, 0))
		received <- body
	}()
	return listener.Addr().String(), received
}

func TestTellFlagsFillTheEnvelopeAndOverrideADraftsFee(t *testing.T) {
	var v tellVerb
	if _, err := kong.Must(&v).Parse(strings.Fields("--key k --server 11=a --bcc 3@bit --cc 2@bit=B --fee-locker A 1@bit")); err != nil {
		t.Fatal(err)
	}
	want := qmail.Envelope{FeeLocker: qmail.Locker{'A'}, Recipients: []qmail.Recipient{
		{Mailbox: qmail.Mailbox{Serial: 1}},
		{Mailbox: qmail.Mailbox{Serial: 2}, Kind: qmail.CC, FeeLocker: qmail.Locker{'B'}},
		{Mailbox: qmail.Mailbox{Serial: 3}, Kind: qmail.BCC},
	}}
	if got, err := (draft.Tell{FeeLocker: qmail.Locker{'C'}}).With(v.flags()).Envelope(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v (%v)", got, err)
	}
}
