package log_test

import (
	"fmt"
	"os"

	"github.com/beacon/beacon/log"
)

func Example() {
	dir, err := os.MkdirTemp("", "log")
	check(err)
	defer os.RemoveAll(dir)
	l, err := log.Open(dir, log.Options{})
	check(err)
	defer l.Close()

	// Both records become durable with one sync.
	var batch log.Batch
	batch.Reset(l.Next())
	batch.Add([]byte("first"))
	second := batch.Add([]byte("second"))
	check(l.Append(&batch, nil))

	// Whoever has kept a record's offset and size can read it directly.
	record, _, err := l.Read(second, len("second"), nil)
	check(err)
	fmt.Printf("read %s\n", record)

	check(l.Scan(0, l.End(), func(_, _ log.Offset, record []byte) error {
		fmt.Printf("scanned %s\n", record)
		return nil
	}, func(d *log.Damage) { fmt.Println(d) }))
	// Output:
	// read second
	// scanned first
	// scanned second
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
