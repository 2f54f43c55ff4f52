//go:build !linux

package log

import "os"

func statNative(path string) (fileStat, error) {
	info, err := os.Stat(path)
	if err != nil {
		return fileStat{}, err
	}
	return statOf(info), nil
}
