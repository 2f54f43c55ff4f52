package main

import (
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
)

// warnings lists the settings that work, but probably not as the operator thinks.
func (v *serveVerb) warnings(listen, admin netip.AddrPort) (list []string) {
	if v.Upstream == "" && !listen.Addr().IsLoopback() {
		list = append(list, "without --upstream there is no fee or blacklist gate: any issued mailbox can send to any other for free")
	}
	if v.Upstream != "" && v.Coins == "" {
		list = append(list, "without --coins the upstream's mailboxes are unknown here, and get status 34: name its Data folder")
	}
	if v.Coins != "" && !hasDenominations(v.Coins) {
		list = append(list, "--coins names a folder without coin pages, so every client gets status 34 until it has some")
	}
	if admin.IsValid() && !admin.Addr().IsLoopback() {
		list = append(list, "the admin port has no authentication; keep it behind a firewall")
	}
	return list
}

func hasDenominations(coins string) bool {
	entries, _ := os.ReadDir(coins) // The server has checked that it can be read.
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		b, err := hex.DecodeString(e.Name())
		return err == nil && len(b) == 1
	})
}
