package osfile

import (
	"os"
	"testing"
	"time"
)

func TestReplaceWaitsForAReaderOfTheOldFile(t *testing.T) {
	d := Dir{Path: t.TempDir()}
	if err := Replace(d, File{"f", []byte("old")}); err != nil {
		t.Fatal(err)
	}
	reader, err := os.Open(d.join("f"))
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(100*time.Millisecond, func() { _ = reader.Close() })
	if err := Replace(d, File{"f", []byte("new")}); err != nil {
		t.Fatal(err)
	}
	wantContents(t, d.join("f"), "new")
}
