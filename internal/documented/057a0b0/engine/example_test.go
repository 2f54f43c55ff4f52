package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

func Example() {
	dir, err := os.MkdirTemp("", "beacon")
	check(err)
	defer os.RemoveAll(dir)

	ctx := context.Background()
	e, err := engine.Open(ctx, dir, engine.Options{RAIDA: new(qmail.RAIDA(11))})
	check(err)
	defer e.Close()

	sender, recipient := qmail.Mailbox{Serial: 1}, qmail.Mailbox{Serial: 2}
	const phone, laptop qmail.Device = 7, 8
	go func() {
		record := qmail.SampleRecord(qmail.GUID{1}, sender, 0)
		_, err := e.Publish(engine.Publication{Record: record, To: []qmail.Mailbox{recipient}})
		check(err)
	}()

	page, err := e.Wait(ctx, engine.Query{Mailbox: recipient, Device: phone}, time.Minute)
	check(err)
	tell := page.Tells[0]
	fmt.Println("a Tell from", tell.Record.Sender(), "at version", tell.Version)

	// Store the record, then page.Next, and only then ack.
	ack := qmail.Ack{GUID: tell.Record.GUID(), Version: tell.Version}
	_, err = e.Ack(engine.Acknowledgement{Mailbox: recipient, Device: phone, Acks: []qmail.Ack{ack}})
	check(err)

	for _, device := range []qmail.Device{phone, laptop} {
		status, err := e.Status(recipient, device)
		check(err)
		fmt.Printf("device %d: %d retained, %d unacked\n", device, status.Retained, status.Unacked)
	}
	// Output:
	// a Tell from 1@bit at version 1
	// device 7: 1 retained, 0 unacked
	// device 8: 1 retained, 1 unacked
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
