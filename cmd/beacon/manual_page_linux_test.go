package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// This file reads a page of the manual as steps. docs/contributing.md has the rules for its writer.

// pageStep is a command of a console block, a hidden command, or a file that the reader is to write.
type pageStep struct {
	line    int // Of the page, from 0.
	command string
	hidden  bool // The page shows neither the command nor its output.

	file     string
	contents string

	// The output that the page shows is its lines from outputStart up to outputEnd.
	outputStart, outputEnd int
	indent                 string
}

var (
	fenceLine     = regexp.MustCompile("^( *)```(\\w+)(?: file=(\\S+))?$")
	hiddenCommand = regexp.MustCompile(`^ *<!-- test: (.*) -->$`)
	exitComment   = regexp.MustCompile(`# exits (\d+)`)
)

func parsePage(lines []string) []pageStep {
	var steps []pageStep
	for i := 0; i < len(lines); i++ {
		if match := hiddenCommand.FindStringSubmatch(lines[i]); match != nil {
			steps = append(steps, pageStep{line: i, command: match[1], hidden: true})
		}
		fence := fenceLine.FindStringSubmatch(lines[i])
		if fence == nil {
			continue
		}
		indent, language, file := fence[1], fence[2], fence[3]
		first := i + 1
		var block []string
		for i = first; lines[i] != indent+"```"; i++ {
			block = append(block, strings.TrimPrefix(lines[i], indent))
		}
		if file != "" {
			steps = append(steps, pageStep{line: first, file: file, contents: strings.Join(block, "\n") + "\n"})
		} else if language == "console" {
			steps = append(steps, parseConsole(block, first, indent)...)
		}
	}
	return steps
}

// parseConsole splits a block, which begins at the page's line first, at each prompt.
func parseConsole(block []string, first int, indent string) []pageStep {
	var steps []pageStep
	for i, text := range block {
		if command, isPrompt := strings.CutPrefix(text, "$ "); isPrompt {
			steps = append(steps, pageStep{line: first + i, command: command, outputStart: first + i + 1, indent: indent})
		} else if last := &steps[len(steps)-1]; strings.HasSuffix(last.command, `\`) {
			last.command += "\n" + text
			last.outputStart++
		}
		steps[len(steps)-1].outputEnd = first + i + 1
	}
	return steps
}

func (s pageStep) inBackground() bool { return strings.HasSuffix(s.command, " &") }

func (s pageStep) exitStatus() int {
	match := exitComment.FindStringSubmatch(s.command)
	if match == nil {
		return 0
	}
	status, _ := strconv.Atoi(match[1])
	return status
}

// varying matches what differs from run to run.
var varying = regexp.MustCompile(strings.Join([]string{
	`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?`,  // A time.
	`\b[0-9a-f]{16,}\b`,                          // A GUID, cursor or position.
	`\b\d+(\.\d+)?( ?(s|ms|µs)| (B|[KMGT]iB))\b`, // A short duration or a size.
	`(offsets?|byte) \d+( to \d+)?`,
	`("offset":|"running_ms":|timestamp"?[:=])\d+`,
}, "|"))

// showsOutput reports whether a page that shows the one text is true of the other.
func showsOutput(shown, printed string) bool {
	normalize := func(text string) string {
		return strings.Join(strings.Fields(varying.ReplaceAllString(text, "*")), " ")
	}
	var literals []string
	for literal := range strings.SplitSeq(shown, "...") {
		literals = append(literals, regexp.QuoteMeta(normalize(literal)))
	}
	return regexp.MustCompile("^" + strings.Join(literals, ".*") + "$").MatchString(normalize(printed))
}

func TestShownOutputMayDifferOnlyInWhatVaries(t *testing.T) {
	const printed = "0bcb6f281a07a5015dc08a552a7d10e2  at 2026-12-29T23:13:56Z\n3 Tells in 9.9 KiB\n"
	for shown, want := range map[string]bool{
		"6f1c0e9a4b7d42d8a3f05c2e91b87d10 at 2020-01-01T00:00:00Z\n3 Tells in 1 MiB": true,
		"...\n3 Tells in ...": true,
		"...\n4 Tells in ...": false,
		"3 Tells in 9.9 KiB":  false,
		"":                    false,
	} {
		if got := showsOutput(shown, printed); got != want {
			t.Errorf("%q matches: %t, want %t", shown, got, want)
		}
	}
}
