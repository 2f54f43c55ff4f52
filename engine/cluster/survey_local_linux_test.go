package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// localServer is a process in a made-up /proc.
type localServer struct {
	program, network, config string
	args                     []string
	editedAfter              time.Duration // From the start of the process to the last change of its file.
}

func (s localServer) addTo(t *testing.T, proc string, pid int) {
	const boot, ticksSinceBoot = 1_700_000_000, 500
	dir := filepath.Join(proc, fmt.Sprint(pid))
	for _, sub := range []string{"ns", "cwd", "../self/ns"} {
		must(t, os.MkdirAll(filepath.Join(dir, sub), 0o700))
	}
	for name, content := range map[string]string{
		"../stat":       fmt.Sprintln("btime", boot),
		"comm":          s.program + "\n",
		"cmdline":       s.program + "\x00" + strings.Join(s.args, "\x00") + "\x00",
		"stat":          fmt.Sprintf("%d (%s) S%s %d%s\n", pid, s.program, strings.Repeat(" 0", 18), ticksSinceBoot, strings.Repeat(" 0", 30)),
		"cwd/nats.conf": s.config,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	edited := time.Unix(boot+ticksSinceBoot/100, 0).Add(s.editedAfter)
	must(t, os.Chtimes(filepath.Join(dir, "cwd/nats.conf"), edited, edited))
	must(t, os.Symlink("cwd", filepath.Join(dir, "root")))
	must(t, os.Symlink(s.network, filepath.Join(dir, "ns/net")))
	_ = os.Symlink("ours", filepath.Join(proc, "self/ns/net")) // It exists from the second process on.
}

func TestLocalServerIsKnownToSyncOnlyByTheFileThatItRead(t *testing.T) {
	const config = "server_name: n1\ncluster { name: c }\njetstream { sync_interval: always }\n"
	sound := localServer{program: "nats-server", network: "ours", config: config, args: []string{"-c", "nats.conf"}}
	facts := serverFacts{name: "n1", cluster: "c"}
	for name, c := range map[string]struct {
		change func(*localServer)
		want   syncSetting
	}{
		"as it is":               {func(*localServer) {}, syncAlways},
		"with a full path":       {func(s *localServer) { s.args = []string{"-js", "--config=/nats.conf"} }, syncAlways},
		"without a file":         {func(s *localServer) { s.args = []string{"-js"} }, syncUnknown},
		"edited since its start": {func(s *localServer) { s.editedAfter = 2 * time.Second }, syncUnknown},
		"with an interval":       {func(s *localServer) { s.config = strings.Replace(config, "always", `"2m"`, 1) }, syncUnknown},
		"commented out":          {func(s *localServer) { s.config = strings.Replace(config, "jetstream", "# jetstream", 1) }, syncUnknown},
		"with an include":        {func(s *localServer) { s.config += "include more.conf\n" }, syncUnknown},
		"of another name":        {func(s *localServer) { s.config = strings.Replace(config, "n1", "n2", 1) }, syncUnknown},
		"of another cluster":     {func(s *localServer) { s.config = strings.Replace(config, "name: c", "name: d", 1) }, syncUnknown},
		"on another network":     {func(s *localServer) { s.network = "theirs" }, syncUnknown},
		"another program":        {func(s *localServer) { s.program = "editor" }, syncUnknown},
	} {
		proc, s := t.TempDir(), sound
		c.change(&s)
		s.addTo(t, proc, 100)
		if got := localSyncSetting(proc, facts); got != c.want {
			t.Errorf("%s: the setting is %d, want %d", name, got, c.want)
		}
	}

	lazy, unreadable, another := sound, sound, sound
	lazy.config = strings.Replace(config, "always", `"2m"`, 1)
	unreadable.args = []string{"-js"}
	another.config = strings.Replace(lazy.config, "n1", "n2", 1)
	for second, want := range map[*localServer]syncSetting{&sound: syncAlways, &another: syncAlways, &lazy: syncUnknown, &unreadable: syncUnknown} {
		proc := t.TempDir()
		sound.addTo(t, proc, 100)
		second.addTo(t, proc, 101)
		if got := localSyncSetting(proc, facts); got != want {
			t.Errorf("beside %+v the setting is %d, want %d", *second, got, want)
		}
	}
}
