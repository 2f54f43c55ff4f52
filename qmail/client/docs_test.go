package client

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestClientPageShowsTheExamplesThatCompile(t *testing.T) {
	read := func(path string) string { return strings.Join(strings.Fields(string(must(os.ReadFile(path)))), " ") }
	blocks := strings.Split(read("../../docs/client.md"), "```go")
	for i, name := range []string{"ExampleSendEnvelope", "ExampleListener"} {
		if shown, _, _ := strings.Cut(blocks[1+i], "```"); !strings.Contains(read("example_test.go"), "func "+name+"() {"+shown+"}") {
			t.Errorf("docs/client.md does not show %s, but:%s", name, shown)
		}
	}
}

func TestMailClientsImportNothingOfTheServer(t *testing.T) {
	imports := must(exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "../...").Output())
	for path := range strings.FieldsSeq(string(imports)) {
		if !strings.Contains(path, "/beacon/qmail") && !strings.HasSuffix(path, "/beacon/internal/osfile") && !strings.HasPrefix(path, "golang.org/x/sys/") {
			t.Errorf("qmail pulls in %s", path)
		}
	}
}
