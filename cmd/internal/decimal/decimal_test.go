package decimal

import (
	"testing"
	"time"

	"github.com/alecthomas/kong"
)

type device uint8

type flags struct {
	Count  int
	Offset *uint64
	Device []device
	Hold   time.Duration
}

func parse(args ...string) (f flags, err error) {
	_, err = kong.Must(&f, Numbers()).Parse(args)
	return f, err
}

func TestLeadingZerosDoNotMeanOctal(t *testing.T) {
	f, err := parse("--count=-010", "--offset=010", "--device=010,09", "--hold=010s")
	if err != nil || f.Count != -10 || *f.Offset != 10 || f.Device[0] != 10 || f.Device[1] != 9 || f.Hold != 10*time.Second {
		t.Errorf("read %+v (%v)", f, err)
	}
	for _, bad := range []string{"--count=0x10", "--count=1_0", "--offset=0b1", "--offset=-1", "--device=256", "--count="} {
		if _, err := parse(bad); err == nil {
			t.Errorf("%s passed", bad)
		}
	}
}
