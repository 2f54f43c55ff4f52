//go:build linux

package cases

import (
	"cmp"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/bench/internal/report"
)

// describeMachine leaves empty what cannot be found out.
func describeMachine(dir string) report.Machine {
	m := report.Machine{CPU: runtime.GOARCH, Cores: runtime.NumCPU(), FileSystem: fileSystem(dir), Go: runtime.Version()}
	proc, _ := procfs.NewDefaultFS()
	if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
		m.CPU = cmp.Or(cpus[0].ModelName, m.CPU)
	}
	if memory, _ := proc.Meminfo(); memory.MemTotal != nil {
		m.MemoryBytes = *memory.MemTotal << 10
	}
	var name unix.Utsname
	_ = unix.Uname(&name)
	m.Kernel, _, _ = strings.Cut(unix.ByteSliceToString(name.Release[:]), "-")
	return m
}

// fileSystem is the type of the latest mount above dir.
func fileSystem(dir string) (kind string) {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir)
	mounts, _ := procfs.GetMounts()
	for _, mount := range mounts {
		if strings.HasPrefix(dir, strings.TrimSuffix(mount.MountPoint, "/")+"/") {
			kind = mount.FSType
		}
	}
	return kind
}
