package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
)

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
			_, err := fmt.Println(tell.Record.GUID(), "from", tell.Record.Sender())
			return err
		},
		OnEvent: func(event client.Event) { log.Print(event) },
	}
	log.Print(listener.Listen(context.Background()))
}
