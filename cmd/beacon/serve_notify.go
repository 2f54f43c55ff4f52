package main

import (
	"log/slog"
	"net"
	"os"
	"time"
)

// notifySystemd sends a line of the sd_notify protocol, if a service manager is listening.
func notifySystemd(log *slog.Logger, state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		_, err = conn.Write([]byte(state))
	}
	if err != nil {
		log.Warn("cannot notify the service manager", "error", err)
	}
}
