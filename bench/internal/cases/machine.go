//go:build linux

package cases

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/bench/internal/report"
)

func describeMachine(dir string) report.Machine {
	var name unix.Utsname
	var system unix.Sysinfo_t
	_, _ = unix.Uname(&name), unix.Sysinfo(&system) // What cannot be found out stays empty.
	info, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(string(info), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	kernel, _, _ := strings.Cut(unix.ByteSliceToString(name.Release[:]), "-")
	return report.Machine{
		CPU: cmp.Or(model, runtime.GOARCH), Cores: runtime.NumCPU(), MemoryBytes: uint64(system.Totalram) * uint64(system.Unit), //nolint:unconvert // It has 32 bits on some systems.
		Kernel: kernel, FileSystem: fileSystem(dir), Go: runtime.Version(),
	}
}

// fileSystem is the type of the latest mount above dir.
func fileSystem(dir string) (kind string) {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir)
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 2 && strings.HasPrefix(dir, strings.TrimSuffix(fields[1], "/")+"/") {
			kind = fields[2]
		}
	}
	return kind
}
