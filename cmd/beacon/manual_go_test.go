package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// The listener's example never returns, so the script stops it once it has printed the Tell.
const goExamplesScript = `
exec beacon mailbox add 1@bit 2@bit 3@bit --keys keys
serve B
exec $EXAMPLES send
capture GUID '([0-9a-f]{32}) .*on beacon 11'
! exec sh -c 'exec $EXAMPLES listen >heard' &listener&
await '^'$GUID' from 1@bit has the files .*120.*2048' heard
kill listener
wait listener
`

const goExamplesMain = `
func main() {
	map[string]func(){"send": ExampleSendEnvelope, "listen": ExampleListener}[os.Args[1]]()
}
`

// buildGoExamples makes a program of a file of examples, changing only the beacon's address.
func buildGoExamples(t *testing.T, path string) (program string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	source := strings.NewReplacer(
		"package client_test", "package main\nimport \"os\"",
		`"127.0.0.1:50011"`, `os.Getenv("B_ADDR")`,
	).Replace(string(text))

	program = filepath.Join(t.TempDir(), "examples")
	if err := os.WriteFile(program+".go", []byte(source+goExamplesMain), 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("go", "build", "-o", program, program+".go").CombinedOutput(); err != nil {
		t.Fatalf("%s does not build: %v\n%s", path, err, output)
	}
	return program
}

func TestManualsGoClientsSendAndReceiveAsOfEveryRelease(t *testing.T) {
	released, err := filepath.Glob("../../internal/documented/*/client/example_test.go")
	if err != nil || len(released) == 0 {
		t.Fatalf("found the examples of no release (%v)", err)
	}
	files := map[string]string{"present": "../../qmail/client/example_test.go"}
	for _, path := range released {
		release := filepath.Base(filepath.Dir(filepath.Dir(path)))
		files[release] = path
	}
	for release, path := range files {
		script := "env EXAMPLES=" + buildGoExamples(t, path) + goExamplesScript
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, release+".txtar"), []byte(script), 0o600); err != nil {
			t.Fatal(err)
		}
		testscript.Run(t, scriptParams(dir))
	}
}
