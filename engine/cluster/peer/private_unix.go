//go:build unix

package peer

import (
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"syscall"
)

// keepPrivate takes others' access from a cluster file. One that root shares with a group is left as
// it is, since that is how a service is given a secret that it must not change.
func keepPrivate(file *os.File, logger *slog.Logger) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var tooOpen fs.FileMode = 0o077
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid == 0 && owner.Gid != 0 {
		tooOpen = 0o027
	}
	if !info.Mode().IsRegular() || info.Mode()&tooOpen == 0 {
		return nil
	}
	if err := file.Chmod(info.Mode() &^ tooOpen); err != nil {
		return fmt.Errorf("other users can read %s, which opens the whole cluster to them: give it to the user who runs the beacon, and run chmod 600 on it", file.Name())
	}
	logger.Warn("other users could read the cluster file; it is private now", "file", file.Name())
	return nil
}

// keepGroup gives a file the group of the one that it replaces, if that group can read it.
func keepGroup(path string, replaced fs.FileInfo) error {
	owner, ok := replaced.Sys().(*syscall.Stat_t)
	if !ok || replaced.Mode()&0o040 == 0 {
		return nil
	}
	return os.Chown(path, -1, int(owner.Gid))
}

// giveToOwner hands what root has made in a folder to that folder's owner. NATS knows nothing of
// owners, and a start with sudo must leave a replica that the service can open.
func giveToOwner(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil {
		return err
	}
	owner, ok := info.Sys().(*syscall.Stat_t)
	if !ok || owner.Uid == 0 {
		return nil
	}
	return fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(path, int(owner.Uid), int(owner.Gid))
	})
}
