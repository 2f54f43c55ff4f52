package keystore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// MaxSelected is how many mailboxes, and how many key files, one command takes. Repeats count.
const MaxSelected = 1_000_000

// The bounds of a list leave room for a path and some comments for each mailbox.
const (
	maxListBytes  = 128 << 20
	maxListLines  = 4 * MaxSelected
	maxEntryBytes = 4096
)

var (
	errTooMany      = errors.New("one command takes at most 1,000,000 mailboxes, counting repeats; split them among several")
	errListTooLong  = errors.New("a list has at most 128 MiB and 4,000,000 lines")
	errEntryTooLong = errors.New("an address, a range or a path has at most 4,096 bytes")
)

// Selection is the mailboxes and key files that a command names. Its zero value is empty.
type Selection struct {
	mailboxes []qmail.Mailbox // Distinct, in the order given.
	seen      map[qmail.Mailbox]bool
	named     int // With repeats, since each costs time.
	files     []string
}

func (s *Selection) hasKeys() bool { return len(s.files) > 0 }

// Add takes an address, a range of addresses, or the path of a .key or .bin file.
func (s *Selection) Add(text string) error {
	if len(text) > maxEntryBytes {
		return errEntryTooLong
	}
	if isKeyName(text) {
		return s.addFile(text)
	}
	first, last, err := parseRange(text)
	if err != nil {
		return err
	}
	count := int64(last.Serial-first.Serial) + 1
	if count > int64(MaxSelected-s.named) {
		return errTooMany
	}
	s.named += int(count)
	if s.seen == nil {
		s.seen = map[qmail.Mailbox]bool{}
	}
	for i := range last.Serial - first.Serial + 1 {
		m := qmail.Mailbox{Denomination: first.Denomination, Serial: first.Serial + i}
		if !s.seen[m] {
			s.seen[m] = true
			s.mailboxes = append(s.mailboxes, m)
		}
	}
	return nil
}

func (s *Selection) addFile(path string) error {
	s.files = append(s.files, path)
	if len(s.files) > MaxSelected {
		return errTooMany
	}
	return nil
}

func isKeyName(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".key" || extension == ".bin"
}

// AddKeys takes a key file of any name, or a folder's .key and .bin files.
func (s *Selection) AddKeys(path string) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return s.addFile(path) // Reading it says what is wrong.
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	before := len(s.files)
	for _, entry := range entries {
		hidden := strings.HasPrefix(entry.Name(), ".") // A Mac leaves ._NAME beside what it copies.
		if hidden || !isKeyName(entry.Name()) {
			continue
		}
		if err := s.addFile(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	if len(s.files) == before {
		return fmt.Errorf("the folder %s holds no .key or .bin file", path)
	}
	return nil
}

// The dash of a range is any but one that starts a negative denomination.
var rangeForm = regexp.MustCompile(`^(.+?)(?:\.{2,3}|[-–…])(.+)$`)

// parseRange reads ADDRESS or FIRST..LAST, where one end may leave out the denomination.
func parseRange(text string) (first, last qmail.Mailbox, err error) {
	first, err = qmail.ParseMailbox(text)
	ends := rangeForm.FindStringSubmatch(strings.TrimSpace(text))
	if err == nil || ends == nil {
		return first, first, err
	}
	from := strings.TrimSpace(ends[1])
	to := strings.TrimSpace(ends[2])
	first, firstErr := qmail.ParseMailbox(withDenominationOf(from, to))
	last, lastErr := qmail.ParseMailbox(withDenominationOf(to, from))
	switch {
	case firstErr != nil || lastErr != nil:
		return first, last, fmt.Errorf("%q is not a mailbox address, nor a range like 1@bit..1.0@bit or 0:1..100000", text)
	case first.Denomination != last.Denomination:
		return first, last, fmt.Errorf("the range %s must stay within one denomination", text)
	case first.Serial > last.Serial:
		return first, last, fmt.Errorf("the range %s runs backwards", text)
	}
	return first, last, nil
}

func withDenominationOf(end, other string) string {
	if strings.ContainsAny(end, "@:") {
		return end
	}
	if _, domain, ok := strings.Cut(other, "@"); ok {
		return end + "@" + domain
	}
	denomination, _, _ := strings.Cut(other, ":")
	return denomination + ":" + end
}

// AddList reads lines that each hold a key file's path, or addresses and ranges between spaces,
// commas or semicolons. Quotes are ignored, and so is the rest of a line from a #.
func (s *Selection) AddList(r io.Reader) error {
	list, err := readList(r)
	if err != nil {
		return err
	}
	n := 0
	isEmpty := true
	for line := range strings.Lines(list) {
		n++
		for entry := range entriesOf(line) {
			if err := s.Add(entry); err != nil {
				return fmt.Errorf("line %d: %w", n, err)
			}
			isEmpty = false
		}
	}
	if isEmpty {
		return errors.New("it names no mailbox")
	}
	return nil
}

// readList returns a list in UTF-8, with a line feed for every kind of line end.
func readList(r io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxListBytes+1))
	if err != nil {
		return "", err
	}
	if len(raw) > maxListBytes {
		return "", errListTooLong
	}
	decoded, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return "", err
	}
	list := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	list = strings.ReplaceAll(list, "\r", "\n")
	if strings.Count(list, "\n") > maxListLines {
		return "", errListTooLong
	}
	return list, nil
}

func entriesOf(line string) iter.Seq[string] {
	isPadding := func(r rune) bool {
		return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune(",;\"'\x1a", r)
	}
	if path := strings.TrimFunc(line, isPadding); isKeyName(path) && path[0] != '#' {
		return slices.Values([]string{path})
	}
	line, _, _ = strings.Cut(line, "#")
	return strings.FieldsFuncSeq(line, isPadding)
}

// readKeys returns a step for each distinct mailbox of the key files.
func (s *Selection) readKeys(ctx context.Context, raida qmail.RAIDA) ([]step, error) {
	var steps []step
	ans := map[qmail.Mailbox]*qmail.AN{}
	for _, file := range s.files {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		key, err := coins.ReadKey(file)
		if err != nil {
			return nil, err
		}
		an := key.ANs[raida]
		earlier := ans[key.Mailbox]
		if earlier == nil {
			ans[key.Mailbox] = &an
			steps = append(steps, step{Result: Result{Mailbox: key.Mailbox, File: file}, to: &an})
		} else if !earlier.Equal(an) {
			return nil, fmt.Errorf("%s is a second, different key for %s", file, key.Mailbox)
		}
	}
	for _, m := range s.mailboxes {
		if s.hasKeys() && ans[m] == nil {
			return nil, fmt.Errorf("none of the key files is the key of %s; use existing keys and make new ones in separate commands", m)
		}
	}
	return steps, nil
}
