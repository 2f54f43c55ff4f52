//go:build !unix

package log

import "io/fs"

// fileID is the same for all files here, where an open one cannot be deleted or replaced.
type fileID struct{}

func idOf(fs.FileInfo) fileID { return fileID{} }
