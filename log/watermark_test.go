package log

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestReaderLeavesOutARefusedBatchThatIsCutWhileItOpens(t *testing.T) {
	disk := vfs.NewMem()
	failing := errorfs.Toggle{Injector: errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData {
			return errorfs.ErrInjected
		}
		return nil
	})}
	writer, err := Open("", Options{FS: errorfs.Wrap(disk, &failing)})
	must(t, err)
	add := func(record string) error {
		var b Batch
		b.Reset(writer.Next())
		b.Add([]byte(record))
		return writer.Append(&b, nil)
	}
	failing.On()
	if add("refused") == nil {
		t.Fatal("the batch was accepted")
	}
	failing.Off()

	cut := false
	reader, err := OpenDurable(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind != errorfs.OpFileReadAt || cut {
			return nil
		}
		cut = true
		return add("accepted")
	})), "")
	must(t, err)
	var read string
	must(t, reader.Scan(0, reader.End(), func(_, _ Offset, record []byte) error {
		read += string(record)
		return nil
	}, func(d *Damage) { t.Error(d) }))
	if read != "accepted" {
		t.Fatalf("it read %q", read)
	}
}
