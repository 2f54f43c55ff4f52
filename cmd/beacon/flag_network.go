package main

import (
	"fmt"
	"net/netip"
	"strings"
)

// networkFlag is a network, or one address.
type networkFlag netip.Prefix

func (f *networkFlag) UnmarshalText(text []byte) error {
	value := strings.TrimSpace(string(text))
	prefix, err := netip.ParsePrefix(value)
	if addr, addrErr := netip.ParseAddr(value); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf("%q is not an IP address or network; write it like 10.0.0.5, 10.1.0.0/24 or fd00::/64", text)
	}
	if addr := prefix.Addr(); addr.Is4In6() && prefix.Bits() >= 96 { // The server sees such clients as IPv4.
		prefix = netip.PrefixFrom(addr.Unmap(), prefix.Bits()-96)
	}
	*f = networkFlag(prefix)
	return nil
}

func prefixes(networks []networkFlag) (list []netip.Prefix) {
	for _, network := range networks {
		list = append(list, netip.Prefix(network))
	}
	return list
}
