package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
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
