package client

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestClientPageShowsTheExampleThatCompiles(t *testing.T) {
	read := func(path string) string { return strings.Join(strings.Fields(string(must(os.ReadFile(path)))), " ") }
	_, shown, _ := strings.Cut(read("../../docs/client.md"), "```go")
	if shown, _, _ = strings.Cut(shown, "```"); !strings.Contains(read("example_test.go"), "func ExampleListener() {"+shown+"}") {
		t.Errorf("docs/client.md does not show ExampleListener, but:%s", shown)
	}
}

func TestMailClientsImportNothingOfTheServer(t *testing.T) {
	imports := must(exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "../...").Output())
	for path := range strings.FieldsSeq(string(imports)) {
		if !strings.Contains(path, "/beacon/qmail") && !strings.HasPrefix(path, "golang.org/x/sys/") {
			t.Errorf("qmail pulls in %s", path)
		}
	}
}
