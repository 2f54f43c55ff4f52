//go:build !linux

package upstream

import "net/netip"

func acceptQueue(netip.AddrPort) (length int, known bool) { return 0, false }
