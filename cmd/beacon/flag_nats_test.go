package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestSecretFilePastItsBoundIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(strings.Repeat("x", maxSecretBytes+1)), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, flags := range []natsFlags{{PasswordFile: path}, {TokenFile: path}} {
		if _, err := flags.clusterOptions(); err == nil || !strings.Contains(err.Error(), path+" is larger than 64 KiB") {
			t.Errorf("%+v: got %v", flags, err)
		}
	}
}

func TestSecretFileIsReadAgainForEachConnection(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("first\n")
	options, err := (&natsFlags{PasswordFile: path, TokenFile: path}).clusterOptions()
	if err != nil {
		t.Fatal(err)
	}
	write("second\r\n")
	password, token, err := options.Secrets()
	if password != "second" || token != "second" || err != nil {
		t.Fatalf("got %q, %q and %v", password, token, err)
	}
}

func TestMonitorsMayBeListedOrRepeatedAndOverrideTheVariable(t *testing.T) {
	t.Setenv("BEACON_NATS_MONITOR", "x:1, y:2")
	for args, want := range map[string]string{
		"":                       "x:1 y:2",
		"--nats-monitor a:1,b:2": "a:1 b:2",
		"--nats-monitor a:1 --nats-monitor b:2,c:3": "a:1 b:2 c:3",
	} {
		var flags natsFlags
		_, err := kong.Must(&flags).Parse(strings.Fields(args))
		got := strings.Join(flags.plainOptions().Monitors, " ")
		if got != want || err != nil {
			t.Errorf("%q: got %q and %v, want %q", args, got, err, want)
		}
	}
}
