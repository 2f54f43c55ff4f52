package osfile

import "github.com/natefinch/atomic"

// rename makes the new name durable by itself, since Windows cannot sync a directory. ReplaceFile
// does that with MOVEFILE_WRITE_THROUGH, which os.Rename leaves out.
func rename(from, to string) error {
	return retryWhileInUse(func() error { return atomic.ReplaceFile(from, to) })
}

func syncDir(string) error { return nil }
