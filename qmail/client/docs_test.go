package client

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestMailClientsImportNothingOfTheServer(t *testing.T) {
	allowed := []string{
		"github.com/beacon/beacon/qmail", "github.com/beacon/beacon/internal/osfile",
		"github.com/cenkalti/backoff/", "github.com/gofrs/flock", "github.com/natefinch/atomic",
		"golang.org/x/sync/", "golang.org/x/sys/", "golang.org/x/text/",
	}
	imports := must(exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "../...").Output())
	for path := range strings.FieldsSeq(string(imports)) {
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
			t.Errorf("qmail pulls in %s", path)
		}
	}
}
