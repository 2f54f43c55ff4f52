package history

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log"
)

// Log is the contents of a stopped node's raw segments, by their names.
type Log map[string][]byte

// LogsAgree checks that of any two logs, one is the start of the other, byte for byte. They must
// not have been trimmed.
func LogsAgree(files ...Log) error {
	var logs []Log
	for i, f := range files {
		a, err := f.withoutLeftovers()
		if err != nil || len(a) == 0 {
			return errors.Join(fmt.Errorf("all logs agree, but node %d has none", i+1), err)
		}
		for j, b := range logs {
			if name := firstDifference(a, b); name != "" {
				return fmt.Errorf("all logs agree, but those of nodes %d and %d differ in %s", j+1, i+1, name)
			}
		}
		logs = append(logs, a)
	}
	return nil
}

// withoutLeftovers drops what the files hold past their segments' ends: zeros, and on a node that
// lost its power, the remains of a write.
func (files Log) withoutLeftovers() (Log, error) {
	fs := vfs.NewMem()
	for name, contents := range files {
		f, err := fs.Create(name, vfs.WriteCategoryUnspecified)
		if err != nil {
			return nil, err
		}
		_, err = f.Write(bytes.Clone(contents))
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
	}
	l, err := log.Open("/", log.Options{FS: fs, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	segments := Log{}
	for _, s := range l.Segments() {
		segments[s.Name] = files[s.Name][:s.Size]
	}
	return segments, l.Close()
}

func firstDifference(a, b Log) (segment string) {
	namesA, namesB := slices.Sorted(maps.Keys(a)), slices.Sorted(maps.Keys(b))
	for i := range min(len(a), len(b)) {
		name := namesA[i]
		inA, inB := a[name], b[name]
		aEnds, bEnds := i == len(a)-1 && bytes.HasPrefix(inB, inA), i == len(b)-1 && bytes.HasPrefix(inA, inB)
		if name != namesB[i] || !aEnds && !bEnds && !bytes.Equal(inA, inB) {
			return name
		}
	}
	return ""
}
