//go:build !linux

package log

import "os"

func lookNatively(path string) (fileID, int64, error) { return describe(os.Stat(path)) }
