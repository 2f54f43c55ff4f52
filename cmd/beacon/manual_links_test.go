package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	relativeLink = regexp.MustCompile(`\]\(([^):]+)\)`)
	headingLine  = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no page of the manual (%v)", err)
	}
	return append(pages, "../../README.md", "../../CHANGELOG.md")
}

func anchorsOf(page string) []string {
	var anchors []string
	for _, heading := range headingLine.FindAllStringSubmatch(page, -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

// "make dist" packages whatever the manual links to, so these links hold in the package too.
func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range manualPages(t) {
		for _, link := range relativeLink.FindAllStringSubmatch(readPage(t, page), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			} else if anchor != "" && !slices.Contains(anchorsOf(readPage(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link[1])
			}
		}
	}
}

func TestREADMELinksToEveryPage(t *testing.T) {
	readme := readPage(t, "../../README.md")
	for _, page := range manualPages(t) {
		path := strings.TrimPrefix(filepath.ToSlash(page), "../../")
		if path != "README.md" && !strings.Contains(readme, "]("+path+")") {
			t.Errorf("the README does not link to %s", path)
		}
	}
}
