// Package decimal makes a command line read its numbers as people write them. Left alone, kong
// takes 010 for octal.
package decimal

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

// Numbers applies to every integer flag and argument whose type has no parser of its own.
func Numbers() kong.Option {
	return kong.OptionFunc(func(k *kong.Kong) error {
		for kind := reflect.Int; kind <= reflect.Uint64; kind++ {
			if err := kong.KindMapper(kind, kong.MapperFunc(decode)).Apply(k); err != nil {
				return err
			}
		}
		return nil
	})
}

func decode(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("number")
	if err != nil {
		return err
	}
	text := strings.TrimSpace(token.String())
	bits := target.Type().Bits()
	if target.CanInt() {
		n, err := strconv.ParseInt(text, 10, bits)
		if err != nil {
			return fmt.Errorf("%q is not a decimal number that fits in %d bits", text, bits)
		}
		target.SetInt(n)
		return nil
	}
	n, err := strconv.ParseUint(text, 10, bits)
	if err != nil {
		return fmt.Errorf("%q is not a decimal number from 0 to %d", text, uint64(math.MaxUint64)>>(64-bits))
	}
	target.SetUint(n)
	return nil
}
