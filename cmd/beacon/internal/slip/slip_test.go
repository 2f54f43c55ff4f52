package slip

import (
	"strings"
	"testing"
)

func TestPathThatIsASlipIsRefusedWithItsCause(t *testing.T) {
	t.Chdir(t.TempDir())
	for cause, paths := range map[string][]string{
		"invisible":       {"/srv/data\r", "da\tta", "\ufeffdata", "data\u200b", "data\n"},
		"space":           {" data", "data ", "data\u00a0"},
		"quotes":          {`"/srv/data"`, `'/srv/data'`, `/srv/"data"/x`, "“data”", "`pwd`/data", "data'"},
		"~":               {"~", "~/data", "~beacon/data"},
		"variable":        {"$HOME/data", "/srv/${NAME}", "$(pwd)/data"},
		"comment":         {"/srv/data # the big disk"},
		"flag":            {"-", "--json"},
		"URL":             {"s3://bucket/beacon", "file:///srv/data"},
		"another machine": {"user@host:backups", "user@192.0.2.1:/srv", "user@[::1]:x", "nas:/srv/backups"},
	} {
		for _, path := range paths {
			if err := CheckDir(path); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, want a word of %q", path, err, cause)
			}
		}
	}
	for _, path := range []string{
		"data", ".", "../data", "/srv/my data", "/home/o'brien/data", "/srv/données", "./-x", "./~", "data~", "/srv/disk #2",
		"backup-2026-01-31T12:00:00", "1@bit", "/srv/beacon@11:a", `C:\beacon`, "C:/beacon",
	} {
		if err := CheckDir(path); err != nil {
			t.Error(err)
		}
	}
}

func TestNearMissNamesTheVariableThatWasMeant(t *testing.T) {
	known := []string{"BEACON_DATA", "BEACON_KEY", "BEACON_SERVER", "BEACON_RETENTION", "BEACON_RAIDA_ID", "BEACON_LEGACY", "BEACON_LEGACY_REPLY_COUNTER"}
	for name, want := range map[string]string{
		"BEACON_RETENSION": "BEACON_RETENTION", "BEACON_DAAT": "BEACON_DATA", "beacon_data": "BEACON_DATA", "BEACN_DATA": "BEACON_DATA",
		"BEACON_DATA_DIR": "BEACON_DATA", "BEACON_RAIDA": "BEACON_RAIDA_ID", "BEACON_RAIDA-ID": "BEACON_RAIDA_ID",
		"BEACON_RETENTION_DAYS": "BEACON_RETENTION", "BEACON_LEGACY_REPLY_COUNTR": "BEACON_LEGACY_REPLY_COUNTER",
		"BEACON_DATA": "", "BEACON_LEGACY_REPLY_COUNTER": "", "BEACON": "", "BEACON_ENV": "", "HOME": "",
		"BEACON_PORT": "", "BEACON_SERVICE_HOST": "", "BEACON_PORT_50011_TCP_ADDR": "",
	} {
		if got := MeantVariable(name, known); got != want {
			t.Errorf("%s is taken for %q, want %q", name, got, want)
		}
	}
}
