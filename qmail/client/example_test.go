package client_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
)

func ExampleSendEnvelope() {
	key, err := coins.ReadKey("keys/00060000000001.key")
	if err != nil {
		log.Fatal(err)
	}
	beacon, err := client.New(key, client.Server{RAIDA: 11, Address: "127.0.0.1:50011"}, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer beacon.Close()

	// The upload gives the GUID, the locker code and the servers, and a wallet the fee locker.
	guid := qmail.NewGUID()
	download, _ := qmail.ParseLocker("K7M-Q2XD")
	fee, _ := qmail.ParseLocker("F4R-8WNB")
	record, err := qmail.Draft{
		GUID:      guid,
		Sender:    key.Mailbox,
		Timestamp: qmail.Timestamp(time.Now().Unix()),
		Locker:    download,
		Servers: []qmail.ServerEntry{
			{Stripe: 0, RAIDA: 3, Address: netip.MustParseAddrPort("192.0.2.3:50003")},
			{Stripe: 1, RAIDA: 8, Address: netip.MustParseAddrPort("192.0.2.8:50008"), StripeType: qmail.StripeParity},
		},
		Files: []qmail.FileEntry{{Type: qmail.FileMeta, Size: 120}, {Type: qmail.FileBody, Size: 2048}},
	}.Record()
	if err != nil {
		log.Fatal(err)
	}

	receipt, err := client.SendEnvelope(context.Background(), []*client.Client{beacon}, record, qmail.Envelope{
		Recipients: []qmail.Recipient{
			{Mailbox: qmail.Mailbox{Serial: 2}},
			{Mailbox: qmail.Mailbox{Serial: 3}, Kind: qmail.BCC},
		},
		FeeLocker: fee,
	})
	for _, fate := range receipt.Fates {
		if fate.Delivered {
			fmt.Println(fate.Recipient.Mailbox, "has", guid, "on", fate.Server)
		}
	}
	if err != nil {
		log.Fatal(err) // To try the others again, send the same record with receipt.Missed().
	}
}

func ExampleListener() {
	key, err := coins.ReadKey("keys/00060000000002.key")
	if err != nil {
		log.Fatal(err)
	}
	beacon, err := client.New(key, client.Server{RAIDA: 11, Address: "127.0.0.1:50011"}, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer beacon.Close()
	inbox, err := client.OpenInbox("inbox", key.Mailbox)
	if err != nil {
		log.Fatal(err)
	}
	defer inbox.Close()

	listener := client.Listener{
		Beacons: []*client.Client{beacon}, // Add the secondary here.
		Store:   inbox,
		OnTell: func(tell client.Tell) error {
			r := tell.Record
			_, err := fmt.Println(r.GUID(), "from", r.Sender(), "has the files", r.FileEntries())
			return err
		},
		OnEvent: func(event client.Event) { log.Print(event) },
	}
	log.Print(listener.Listen(context.Background()))
}
