package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/beacon/beacon/qmail"
)

// These flags know their ranges, and are decimal like all numbers on the command line.
type (
	raidaFlag  qmail.RAIDA
	deviceFlag qmail.Device
	countFlag  int
)

func (f *raidaFlag) UnmarshalText(text []byte) error {
	return parseDecimal(f, text, "RAIDA id", qmail.RAIDACount-1)
}

func (f *deviceFlag) UnmarshalText(text []byte) error {
	return parseDecimal(f, text, "device id", math.MaxUint8)
}

func (f *countFlag) UnmarshalText(text []byte) error {
	return parseDecimal(f, text, "count", math.MaxInt32)
}

func parseDecimal[T ~uint8 | ~int](into *T, text []byte, what string, most T) error {
	n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || n > uint64(most) {
		return fmt.Errorf("%q is not a %s: it must be a number from 0 to %d", text, what, most)
	}
	*into = T(n)
	return nil
}
