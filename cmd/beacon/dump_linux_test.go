package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// No event follows the failed hint, so the script ends only if the dump ends with its reader.
const feedLoopScript = `
exec beacon mailbox add 1@bit 2@bit
serve B
exec beacon tell --server $B --key 00060000000001.key 2@bit
chmod 755 send-hint
! exec timeout 60 bash loop.sh
stderr 'nobody reads the dump any more'
grep -count=1 '^2@bit$' hints

# The position is still before that Tell, so it is tried again, here from a stopped store.
crash B
! exec timeout 60 bash loop.sh
stderr 'nobody reads the dump any more'
grep -count=2 '^2@bit$' hints

# A dump that fails is a failure of the script too.
cp send-hint position
! exec timeout 60 bash loop.sh
stderr 'not an event''s position'

-- send-hint --
#!/bin/sh
echo "$1" >>hints
exit 1
-- loop.sh --
`

func TestManualsFeedLoopFailsWithItsHintAndTriesItAgain(t *testing.T) {
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("the loop needs jq")
	}
	page, err := os.ReadFile("../../docs/feed.md")
	if err != nil {
		t.Fatal(err)
	}
	loop := regexp.MustCompile("(?s)```sh file=follow\n(.*?)```").FindSubmatch(page)
	if loop == nil {
		t.Fatal("the page has no shell loop")
	}
	script := feedLoopScript + strings.ReplaceAll(string(loop[1]), "/var/lib/beacon", "data")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "loop.txtar"), []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, scriptParams(dir))
}
