package forecast

import (
	"math"
	"testing"
	"time"
)

const gb = 1 << 30

// steady has written a GB a day for some days, in a segment an hour, and keeps it for ten days.
func steady(days int) Store {
	s := Store{Now: time.Duration(days) * day, Room: 1000 * gb, Retention: 10 * day, CompressAfter: -1, SegmentSize: gb / 24}
	for began := max(s.Now-s.Retention, 0); began < s.Now; began += time.Hour {
		s.Segments = append(s.Segments, Segment{Began: began, Bytes: gb / 24, RawBytes: gb / 24})
	}
	return s
}

func mustForecast(t *testing.T, s Store) Result {
	t.Helper()
	result, known := Of(s)
	if !known {
		t.Fatal("there is no forecast")
	}
	return result
}

func wantNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 0.1) {
		t.Errorf("%s is %.2f, want %.2f", what, got, want)
	}
}

func wantLevelsOff(t *testing.T, s Store, peakGB, growthGB float64) {
	t.Helper()
	r := mustForecast(t, s)
	if r.Fills {
		t.Errorf("it fills in %v", r.FullIn)
	}
	wantNear(t, "the peak in GB", float64(r.PeakBytes)/gb, peakGB)
	wantNear(t, "the growth in GB", float64(r.GrowthPerDay)/gb, growthGB)
}

func wantFullIn(t *testing.T, s Store, days float64) {
	t.Helper()
	r := mustForecast(t, s)
	if !r.Fills {
		t.Fatalf("it never fills: %+v", r)
	}
	wantNear(t, "the number of days left", r.FullIn.Hours()/24, days)
}

func TestStoreFillsOnlyIfItsRoomEndsBeforeExpiryBegins(t *testing.T) {
	s := steady(2)
	s.Room = 5 * gb
	wantFullIn(t, s, 5)
	s.Room = 9 * gb
	wantLevelsOff(t, s, 10, 1)
	s.Room = 0
	wantFullIn(t, s, 0)
}

func TestStoreThatHasLevelledOffDoesNotGrow(t *testing.T) {
	s := steady(50)
	s.Room = gb / 10
	wantLevelsOff(t, s, 10, 0)
}

func TestLastHourSetsTheRate(t *testing.T) {
	s := steady(50)
	s.Room = 4 * gb
	last := &s.Segments[len(s.Segments)-1]
	last.Bytes *= 3
	last.RawBytes *= 3
	wantFullIn(t, s, 2) // Three come each day, and one expires.

	last.Bytes, last.RawBytes = 0, 0
	wantLevelsOff(t, s, 10, 0)
}

func TestMeasuredRateCountsForMoreThanTheSegments(t *testing.T) {
	s := steady(2)
	s.Rate = new(gb / 2 / day.Seconds())
	wantLevelsOff(t, s, 2+8*0.5, 0.5)
}

func TestCompressionCountsOnceASegmentHasShownWhatItSaves(t *testing.T) {
	s := steady(3)
	s.CompressAfter = day
	wantLevelsOff(t, s, 10, 1)
	for i := range 48 {
		s.Segments[i].Bytes /= 4
		s.Segments[i].Compressed = true
	}
	wantLevelsOff(t, s, 1+9.0/4, 0.25)
}

func TestIndexGrowsUntilHalfOfItHasExpired(t *testing.T) {
	s := steady(2)
	s.IndexBytes, s.IndexedBytes = gb, 2*gb
	wantLevelsOff(t, s, 10+10, 1.5)
	s.Room = 14 * gb
	wantFullIn(t, s, 8+4) // It takes 12 GB in eight days, and then half a GB a day.
}

func TestSegmentMustFitThoughItsTellsExpireSooner(t *testing.T) {
	s := Store{Now: time.Hour, Segments: []Segment{{Bytes: gb / 24, RawBytes: gb / 24}}, Room: gb / 2, Retention: time.Minute, SegmentSize: gb}
	wantFullIn(t, s, 0.5)
}

func TestYoungStoreHasNoForecastAndOddOnesHaveASaneOne(t *testing.T) {
	for _, s := range []Store{{Now: time.Hour}, {Now: minHistory - 1, Segments: []Segment{{Bytes: gb, RawBytes: gb}}}} {
		if r, known := Of(s); known {
			t.Errorf("%+v has the forecast %+v", s, r)
		}
	}
	justBegun := Store{Now: day, Segments: []Segment{{Began: day, Bytes: gb, RawBytes: gb}}, Room: 1, Retention: time.Second}
	wantLevelsOff(t, justBegun, 1, 0)

	forEver := steady(2)
	forEver.Retention = math.MaxInt64
	wantFullIn(t, forEver, 1000)
}
