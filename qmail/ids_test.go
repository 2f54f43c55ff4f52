package qmail_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/beacon/beacon/qmail"
)

func TestGUIDsAndCursorsAreReadLooselyAndWrittenInLowercase(t *testing.T) {
	const want = "6f1c0e9a4b7d42d8a3f05c2e91b87d10"
	var guid qmail.GUID
	var cursor qmail.Cursor
	for _, text := range []string{want, " 6F1C0E9A-4B7D-42D8-A3F0-5C2E91B87D10\n"} {
		if err := guid.UnmarshalText([]byte(text)); err != nil || guid.String() != want {
			t.Errorf("%q is GUID %s, %v", text, guid, err)
		}
		if err := cursor.UnmarshalText([]byte(text)); err != nil || cursor.String() != want || cursor.IsZero() {
			t.Errorf("%q is cursor %s, %v", text, cursor, err)
		}
	}
	for _, text := range []string{"", want[2:], want + "00", "z" + want[1:]} {
		if guid.UnmarshalText([]byte(text)) == nil || cursor.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestANIsNeverPrinted(t *testing.T) {
	an := qmail.AN{0xAB, 1}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d", "%q"} {
		if got := fmt.Sprintf(verb, an); got != "[secret]" {
			t.Errorf("%s prints %s", verb, got)
		}
	}
	if got, err := json.Marshal(an); err != nil || string(got) != `"[secret]"` {
		t.Errorf("JSON is %s, %v", got, err)
	}
}

func TestANsAreEqualOnlyInEveryByte(t *testing.T) {
	if an := (qmail.AN{15: 1}); !an.Equal(qmail.AN{15: 1}) || an.Equal(qmail.AN{}) {
		t.Error("Equal does not see the last byte")
	}
}
