package cluster

// Servers on this machine
//
// A trial often has three plain servers on loopback, with neither a system account nor a monitor.
// They tell no client whether they sync, but the file that they were started with does. It counts
// only if the process is this user's, is on this network, and has run since the file last changed.

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/conf"
	"github.com/prometheus/procfs"
)

// startTimeError is how much too early the kernel may put a process's start, since it rounds the boot's time down.
const startTimeError = 1100 * time.Millisecond

// localSyncSetting finds a server among the processes in proc. If several could be it, each must sync.
func localSyncSetting(proc string, server serverFacts) syncSetting {
	fs, err := procfs.NewFS(proc)
	if err != nil {
		return syncUnknown
	}
	processes, err := fs.AllProcs()
	if err != nil {
		return syncUnknown
	}
	setting := syncUnknown
	for _, process := range processes {
		if !isOwnNATSServer(proc, process) {
			continue
		}
		config, ok := configAtStart(proc, process)
		if !ok {
			return syncUnknown
		}
		name, cluster := config.text("server_name"), config.block("cluster").text("name")
		// A name that the file lacks may be on the command line.
		isAnother := name != "" && name != server.name || cluster != "" && cluster != server.cluster
		if isAnother {
			continue
		}
		if !config.syncsAlways() {
			return syncUnknown
		}
		if name == server.name {
			setting = syncAlways
		}
	}
	return setting
}

func isOwnNATSServer(proc string, process procfs.Proc) bool {
	dir := filepath.Join(proc, strconv.Itoa(process.PID))
	info, err := os.Stat(dir)
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return false
	}
	program, err := process.Comm()
	if err != nil || !strings.HasPrefix(program, "nats-server") {
		return false
	}
	its, _ := os.Readlink(filepath.Join(dir, "ns/net"))
	ours, err := os.Readlink(filepath.Join(proc, "self/ns/net"))
	return err == nil && its == ours
}

// configAtStart returns a server's configuration, if its file still is what the server read.
func configAtStart(proc string, process procfs.Proc) (natsConfig, bool) {
	args, err := process.CmdLine()
	if err != nil {
		return nil, false
	}
	path := configFlag(args)
	base := "cwd"
	if filepath.IsAbs(path) {
		base = "root"
	}
	// Not filepath.Join, which would resolve ".." before the link.
	path = strings.Join([]string{proc, strconv.Itoa(process.PID), base, path}, "/")
	if checkLoginFile(path) != nil {
		return nil, false
	}
	text, err := os.ReadFile(path)
	// An included file could have changed unseen.
	if err != nil || bytes.Contains(text, []byte("include")) || !isOlderThan(path, process) {
		return nil, false
	}
	config, err := conf.Parse(string(text))
	return config, err == nil
}

// configFlag is the value of -c or --config.
func configFlag(args []string) (path string) {
	for i, arg := range args {
		flag, value, hasValue := strings.Cut(arg, "=")
		switch flag {
		case "-c", "--c", "-config", "--config":
			path = value
			if !hasValue && i+1 < len(args) {
				path = args[i+1]
			}
		}
	}
	return path
}

func isOlderThan(path string, process procfs.Proc) bool {
	file, err := os.Stat(path)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	if err != nil {
		return false
	}
	seconds, err := stat.StartTime()
	return err == nil && file.ModTime().Before(time.UnixMilli(int64(seconds*1000)).Add(startTimeError))
}

// natsConfig is a parsed configuration file, or a block of one.
type natsConfig map[string]any

func (c natsConfig) text(key string) string {
	text, _ := c[key].(string)
	return text
}

func (c natsConfig) block(key string) natsConfig {
	block, _ := c[key].(map[string]any)
	return block
}

// syncsAlways knows only the usual spelling. NATS takes others, so false proves nothing.
func (c natsConfig) syncsAlways() bool { return c.block("jetstream").text("sync_interval") == "always" }
