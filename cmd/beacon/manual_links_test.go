package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// "make dist" packages whatever the manual links to, so these links hold in the package too.
func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^):]+)\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Error(err)
		}
		return string(text)
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range append(pages, "../../README.md") {
		for _, match := range link.FindAllStringSubmatch(read(page), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			isAnchor := func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(target), -1), isAnchor) {
				t.Errorf("%s has a dead link to %s", page, match[1])
			}
		}
	}
}
