//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "beacon-bench needs Linux, as beacon serve does")
	os.Exit(1)
}
