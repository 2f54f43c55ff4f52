package binread

import (
	"encoding/binary"
	"testing"
)

func TestValueIsDoneOnlyIfItIsReadExactly(t *testing.T) {
	whole := binary.AppendVarint(binary.BigEndian.AppendUint32(nil, 7), -300)
	padded := append(whole[:len(whole):len(whole)], 0)
	for size := range len(padded) + 1 {
		r := New(padded[:size])
		fixed := r.Uint32()
		varying := r.Varint()
		if got, want := r.Failed(), size < len(whole); got != want {
			t.Errorf("with %d bytes Failed is %v, want %v", size, got, want)
		}
		if got, want := r.Done(), size == len(whole); got != want {
			t.Errorf("with %d bytes Done is %v, want %v", size, got, want)
		}
		if !r.Failed() && (fixed != 7 || varying != -300) {
			t.Errorf("with %d bytes read %d and %d, want 7 and -300", size, fixed, varying)
		}
	}
}
