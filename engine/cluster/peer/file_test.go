package peer

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/beacon/beacon/engine/event"
)

var (
	quiet          = slog.New(slog.DiscardHandler)
	threeAddresses = []string{"10.0.0.1:7011", "10.0.0.2:7011", "10.0.0.3:7011"}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("the error is %v, want one with %q", err, words)
	}
}

func newFile(t testing.TB, addresses []string) *File {
	t.Helper()
	f, err := NewFile("test", event.Owner{RAIDA: 11, ID: 1<<63 + 1}, addresses)
	must(t, err)
	return f
}

func textOf(t testing.TB, f *File) string {
	t.Helper()
	var text bytes.Buffer
	must(t, f.write(&text))
	return text.String()
}

func TestFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	text := textOf(t, newFile(t, threeAddresses))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	for name, saved := range map[string]string{
		"with CRLF":              strings.ReplaceAll(text, "\n", "\r\n"),
		"with a byte order mark": "\uFEFF" + text,
		"in UTF-16":              utf16,
		"on one line":            strings.ReplaceAll(text, "\n", ""),
		"between empty lines":    "\n\n" + text + "\n \n",
		"with a padded address":  strings.Replace(text, "10.0.0.2:7011", " 10.0.0.2:07011 ", 1),
	} {
		f, err := parseFile([]byte(saved))
		if err != nil || textOf(t, f) != text {
			t.Errorf("%s, it is not read as it was written: %v", name, err)
		}
	}
}

func TestHarmedFileIsRefusedWithItsCauseAndWithoutItsKey(t *testing.T) {
	f := newFile(t, threeAddresses)
	text := textOf(t, f)
	key := base64.StdEncoding.EncodeToString(f.Key)
	otherKey := base64.StdEncoding.EncodeToString(newFile(t, threeAddresses).Key)
	edit := func(from, to string) string { return strings.Replace(text, from, to, 1) }
	for _, c := range []struct{ text, cause string }{
		{"", "it is empty"},
		{text[:len(text)-10], "it is cut short"},
		{text + text, "it goes on after its end"},
		{"$ cat cluster.json\n" + text, "not JSON at line 1"},
		{`{"format":2}`, "not one that beacon cluster init wrote"},
		{edit(`_file": 1`, `_file": 2`), "upgrade Beacon"},
		{edit(key, key[:20]+"\n"+key[20:]), "not JSON at line"},
		{edit(key, key[4:]), "secret key is missing or damaged"},
		{edit(key, otherKey), "not that of its certificate"},
		{edit(`"raida": 11`, `"raida": 12`), "were edited"},
		{edit("peer3", "peer4"), "were edited"},
		{edit("10.0.0.3", "10.0.0.2"), "two peers have the address"},
	} {
		_, err := parseFile([]byte(c.text))
		refused(t, err, c.cause)
		if err != nil && strings.Contains(err.Error(), key[4:20]) {
			t.Errorf("%q shows the key", err)
		}
	}
}

func TestCertificateHoldsWhateverTheClockSays(t *testing.T) {
	config := newFile(t, threeAddresses).tls
	for _, year := range []int{1971, 9998} {
		now := time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC)
		_, err := config.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs, DNSName: certifiedName, CurrentTime: now})
		must(t, err)
	}
}

func TestAddressesHaveOneSpelling(t *testing.T) {
	got, err := ParseAddresses([]string{" Node-1.Example.:7011", "[FD00:0::1]:7011", "[::ffff:10.0.0.3]:07011"})
	must(t, err)
	if want := []string{"node-1.example:7011", "[fd00::1]:7011", "10.0.0.3:7011"}; !slices.Equal(got, want) {
		t.Errorf("they are %q, want %q", got, want)
	}
	for _, text := range []string{"", "a", ":7011", "a:0", "a:70000", "10.0.0:7011", "10.0.0.256:7011", "0.0.0.0:7011", "nats://a:7011", "fd00::1:7011", "a b:7011"} {
		if address, err := ParseAddress(text); err == nil {
			t.Errorf("%q was taken for %q", text, address)
		}
	}
	_, err = ParseAddresses([]string{"localhost:7011", "b:7011", "c:7011"})
	refused(t, err, "only some peers have a loopback address")
}

func TestFileAppearsOnlyOnceItsFounderIsMarkedAndReplacesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "cluster.json")
	f := newFile(t, threeAddresses)
	refused(t, f.Create(path, dir, func() error { return errors.New("not marked") }), "not marked")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a failure left %v", left)
	}

	another := func() error { return os.WriteFile(path, []byte("another's"), 0o600) }
	refused(t, f.Create(path, dir, another), "never overwritten")
	if text, _ := os.ReadFile(path); string(text) != "another's" {
		t.Errorf("a file that came meanwhile now holds %q", text)
	}
}

func TestFileStaysPrivateThroughACopyAndAMove(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mode does not say who can read a file here")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "cluster.json")
	wantPrivate := func(when string) {
		t.Helper()
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode() != 0o600 {
			t.Errorf("its mode is %v after %s", info.Mode(), when)
		}
	}
	must(t, newFile(t, threeAddresses).Create(path, dir, func() error { return nil }))
	wantPrivate("its creation")

	must(t, os.Chmod(path, 0o644))
	f, err := ReadFile(path, quiet)
	must(t, err)
	wantPrivate("a read")

	link := filepath.Join(dir, "link")
	must(t, os.Symlink(path, link))
	moved, err := f.Move("10.0.0.3:7011", "10.0.0.4:7011")
	must(t, err)
	must(t, f.Rewrite(link))
	wantPrivate("a move")
	f, err = ReadFile(path, quiet)
	must(t, err)
	if f.Peers[2] != moved || moved.Address != "10.0.0.4:7011" {
		t.Errorf("the moved peer is %+v, want %+v", f.Peers[2], moved)
	}
}
