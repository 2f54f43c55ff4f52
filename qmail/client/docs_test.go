package client

import (
	"os/exec"
	"strings"
	"testing"
)

func TestMailClientsImportNothingOfTheServer(t *testing.T) {
	imports := must(exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "../...").Output())
	for path := range strings.FieldsSeq(string(imports)) {
		if !strings.Contains(path, "/beacon/qmail") && !strings.HasSuffix(path, "/beacon/internal/osfile") && !strings.HasPrefix(path, "golang.org/x/sys/") {
			t.Errorf("qmail pulls in %s", path)
		}
	}
}
