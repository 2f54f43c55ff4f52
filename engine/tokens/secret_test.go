package tokens_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/beacon/beacon/engine/tokens"
)

func inUTF16(t *testing.T, order unicode.Endianness, text string) string {
	wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	return wide
}

func TestSecretIsTakenAsPeopleSaveIt(t *testing.T) {
	secret := tokens.NewSecret()
	text := secret.Reveal()
	for name, saved := range map[string]string{
		"bare":                   text,
		"with line ends":         " " + text + "\r\n\n",
		"in quotes":              `"` + text + "\"\n",
		"in curly quotes":        "\u201c" + text + "\u201d",
		"with a byte order mark": "\uFEFF" + text,
		"in UTF-16LE":            inUTF16(t, unicode.LittleEndian, text+"\r\n"),
		"in UTF-16BE and quotes": inUTF16(t, unicode.BigEndian, "\u201c"+text+"\u201d"),
	} {
		if parsed, err := tokens.ParseSecret(saved); err != nil || parsed != secret {
			t.Errorf("%s, it parses as %q: %v", name, parsed.Reveal(), err)
		}
	}
}

func TestWhatIsNoSecretIsRefusedWithoutBeingRepeated(t *testing.T) {
	text := tokens.NewSecret().Reveal()
	digits := strings.TrimPrefix(text, "beacon_")
	for _, wrong := range []string{"", "\xff\xfe", digits, text[:len(text)-1], text + "0", text + "\n" + text, "Bearer " + text} {
		_, err := tokens.ParseSecret(wrong)
		if err == nil || strings.Contains(err.Error(), digits[:16]) {
			t.Errorf("%q gives %v", wrong, err)
		}
	}
	for _, err := range []error{tokens.CheckName(text), new(tokens.Hash).UnmarshalText([]byte(text))} {
		if err == nil || strings.Contains(err.Error(), digits[:16]) {
			t.Errorf("a secret in the wrong place gives %v", err)
		}
	}
}

func TestSecretsDifferAndAreNeverShown(t *testing.T) {
	secret := tokens.NewSecret()
	if secret.Hash() == tokens.NewSecret().Hash() {
		t.Fatal("two secrets have one hash")
	}
	holder := struct{ Secret tokens.Secret }{secret}
	var shown strings.Builder
	fmt.Fprintf(&shown, "%s %[1]v %[1]q %#[1]v %+[2]v", secret, holder)
	must(t, json.NewEncoder(&shown).Encode(holder))
	slog.New(slog.NewTextHandler(&shown, nil)).Info("", "secret", secret)
	if strings.Contains(shown.String(), secret.Reveal()) {
		t.Fatalf("it shows in %s", &shown)
	}
}
