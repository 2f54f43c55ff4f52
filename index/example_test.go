package index_test

import (
	"fmt"
	"log"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

func Example() {
	x, err := index.Open("index", index.Options{FS: vfs.NewMem()})
	if err != nil {
		log.Fatal(err)
	}
	defer x.Close()

	// Replay the log from x.Checkpoint().End. Here it holds two Tells, and an ack of the first.
	alice, bob, phone := qmail.Mailbox{Serial: 1}, qmail.Mailbox{Serial: 2}, qmail.Device(7)
	var b index.Batch
	b.Put(bob, qmail.GUID{1}, alice, index.Entry{Offset: 100, Size: 372, Version: 1})
	b.Put(bob, qmail.GUID{2}, alice, index.Entry{Offset: 500, Size: 372, Version: 1})
	b.SetAck(bob, 100, phone, true)
	x.Apply(&b, index.Checkpoint{End: 1000})

	err = x.Scan(bob, 0, func(e index.Entry, acked index.Devices) bool {
		fmt.Println("offset", e.Offset, "acked:", acked.Has(phone))
		return true
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// offset 100 acked: true
	// offset 500 acked: false
}
