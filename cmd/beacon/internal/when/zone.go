package when

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Zones are known on a machine without zone files too.
)

const zoneAdvice = "write UTC, an offset like +01:00, or a name like Europe/Berlin"

// localZoneFile says which zone the machine is in, unless TZ does.
const localZoneFile = "/etc/localtime"

// zone is what follows a time: a location or a fixed offset, and perhaps the initials that the clocks
// there must have gone by.
type zone struct {
	*time.Location
	initials string
}

func parseZone(offset, name string, local *time.Location) (zone, error) {
	switch {
	case offset != "":
		return parseOffset(offset)
	case isUTC(name):
		return zone{Location: time.UTC}, nil
	case isLocation(name):
		location, err := time.LoadLocation(name)
		return zone{Location: location}, err
	}
	return zone{local, strings.ToUpper(name)}, checkUnderstood(local)
}

func isUTC(name string) bool {
	return slices.Contains([]string{"Z", "UTC", "GMT"}, strings.ToUpper(name))
}

func isLocation(name string) bool { return strings.Contains(name, "/") }

func parseOffset(offset string) (zone, error) {
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		// In UTC, so that the result never takes the machine's zone with its changes of the clocks.
		if t, err := time.ParseInLocation(layout, offset, time.UTC); err == nil {
			return zone{Location: t.Location()}, nil
		}
	}
	return zone{}, fmt.Errorf("no zone is %s from UTC: %s", offset, zoneAdvice)
}

// checkUnderstood refuses the machine's zone if the runtime could not load it. It then takes UTC
// in silence, and names the zone so.
func checkUnderstood(local *time.Location) error {
	if local != time.Local || local.String() != "UTC" {
		return nil
	}
	tz, isSet := os.LookupEnv("TZ")
	if !isSet {
		if _, err := os.Lstat(localZoneFile); errors.Is(err, fs.ErrNotExist) {
			return nil // A machine without the file is in UTC.
		}
		return fmt.Errorf("the zone in %s cannot be read: set TZ to a name like Asia/Tokyo, or after the time %s", localZoneFile, zoneAdvice)
	}
	if slices.Contains([]string{"", "UTC", "UTC0"}, strings.TrimPrefix(tz, ":")) {
		return nil
	}
	return fmt.Errorf("TZ=%s is not understood: set it to a name like Asia/Tokyo, or after the time %s", tz, zoneAdvice)
}

// checkAgrees refuses a time whose offset is not that of the zone which is named after it. Initials
// are passed over, since Text writes them and they may be another machine's.
func checkAgrees(t time.Time, name string) error {
	if !isUTC(name) && !isLocation(name) {
		return nil
	}
	named, err := parseZone("", name, nil)
	if err != nil {
		return err
	}
	_, given := t.Zone()
	_, actual := t.In(named.Location).Zone()
	if given != actual {
		return fmt.Errorf("%s was not at %s then: give only one of them", name, t.Format("-07:00"))
	}
	return nil
}

// readings are the moments, earliest first, at which the zone's clocks show what wall shows in UTC.
func (z zone) readings(wall time.Time) (moments []time.Time) {
	for _, near := range []time.Time{wall.AddDate(0, 0, -1), wall.AddDate(0, 0, 1)} {
		_, offset := near.In(z.Location).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(z.Location)
		_, actual := t.Zone()
		if actual == offset && !slices.ContainsFunc(moments, t.Equal) {
			moments = append(moments, t)
		}
	}
	return moments
}

// withInitials keeps the moments that go by the zone's initials. People write winter's initials in
// summer too, so those of the other season could mean either of two times.
func (z zone) withInitials(moments []time.Time) ([]time.Time, error) {
	if z.initials == "" {
		return moments, nil
	}
	var actual string
	for _, t := range moments {
		actual, _ = t.Zone()
		if strings.EqualFold(actual, z.initials) {
			return []time.Time{t}, nil
		}
	}
	return nil, fmt.Errorf("%s is not this machine's zone at that time, which is %s: %s", z.initials, actual, zoneAdvice)
}

// moment is the one moment at which the zone's clocks show what wall shows in UTC.
func (z zone) moment(wall time.Time) (time.Time, error) {
	moments := z.readings(wall)
	if len(moments) == 0 {
		return time.Time{}, errors.New("the clocks skipped it that night")
	}
	moments, err := z.withInitials(moments)
	if err != nil {
		return time.Time{}, err
	}
	if len(moments) > 1 {
		return time.Time{}, fmt.Errorf("the clocks showed it twice that night: add %s or %s", moments[0].Format("-07:00"), moments[1].Format("-07:00"))
	}
	return moments[0], nil
}

// startOfDay is midnight, or an hour later where the clocks skip that.
func (z zone) startOfDay(day time.Time) (time.Time, error) {
	for z.readings(day) == nil {
		day = day.Add(time.Hour)
	}
	moments, err := z.withInitials(z.readings(day))
	if err != nil {
		return time.Time{}, err
	}
	return moments[0], nil
}
