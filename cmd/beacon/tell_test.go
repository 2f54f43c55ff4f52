package main

import (
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/cmd/beacon/internal/draft"
	"github.com/beacon/beacon/qmail"
)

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
