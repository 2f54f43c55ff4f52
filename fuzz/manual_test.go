package fuzz

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestManualNamesOnlyTestsAndCheckersThatExist(t *testing.T) {
	var files []string
	for _, folder := range []string{"*", "*/*", "*/*/*", "*/*/*/*"} {
		found, err := filepath.Glob("../" + folder + "/*_test.go")
		must(t, err)
		files = append(files, found...)
	}
	var source []byte
	for _, file := range files {
		b, err := os.ReadFile(file)
		must(t, err)
		source = append(source, b...)
	}
	page, err := os.ReadFile("../docs/testing.md")
	must(t, err)
	names := regexp.MustCompile("`((?:Test|[a-z]+)[A-Z]\\w+)`").FindAllSubmatch(page, -1)
	if len(names) == 0 {
		t.Fatal("docs/testing.md names no test")
	}
	for _, name := range names {
		if !bytes.Contains(source, []byte("func "+string(name[1])+"(")) {
			t.Errorf("docs/testing.md names %s, which does not exist", name[1])
		}
	}
}
