// Package mapped shows those parts of a file that are in the page cache as memory, so that reading
// them takes no system call.
//
// The other parts are left to ordinary reads. Touching one would stall the thread without the Go
// scheduler's knowledge, and with it every goroutine that waits for that processor.
package mapped

import (
	"math/bits"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	pagesPerWord = 64
	// The kernel does not say when it evicts a page, so what it said of one is believed only so long.
	trustFor = 5 * time.Second
)

var pageShift = uint(bits.TrailingZeros(uint(os.Getpagesize()))) % 64

// File is a mapping. All but Close is safe for concurrent use.
type File struct {
	data     []byte
	resident []atomic.Uint64 // A bit for each page.
	expiring atomic.Bool     // A timer will clear those bits.
}

// Map maps the first bytes of a file, which may be shorter for now. It fails if Check does.
func Map(fd uintptr, size int64) (*File, error) {
	err := Check()
	if err != nil {
		return nil, err
	}
	wordBytes := int64(pagesPerWord) << pageShift
	words := (size + wordBytes - 1) / wordBytes
	data, err := mmap(fd, words*wordBytes)
	if err != nil {
		return nil, err
	}
	return &File{data: data, resident: make([]atomic.Uint64, words)}, nil
}

// Close ends the mapping. No view of it may be in use.
func (f *File) Close() { munmap(f.data) }

// View returns a stretch of the file if it is all in the page cache, or else nil. Its bytes may be
// touched only inside Guard.
func (f *File) View(position int64, size int) []byte {
	end := position + int64(size)
	if position < 0 || end > int64(len(f.data)) {
		return nil
	}
	for page := uint64(position) >> pageShift; int64(page<<pageShift) < end; page++ {
		word, bit := page/pagesPerWord, uint64(1)<<(page%pagesPerWord)
		if f.resident[word].Load()&bit == 0 && f.ask(word)&bit == 0 {
			return nil
		}
	}
	return f.data[position:end:end]
}

// Prefetch has the processor start to load a stretch of the file. It is harmless even after Close.
func (f *File) Prefetch(position int64, size int) {
	const lineSize = 64
	start := uintptr(unsafe.Pointer(unsafe.SliceData(f.data))) + uintptr(position) //nolint:gosec // Never read through.
	for line := start &^ (lineSize - 1); line < start+uintptr(size); line += lineSize {
		prefetch(line)
	}
}

// ask has the kernel say which of one word's pages are resident.
func (f *File) ask(word uint64) (resident uint64) {
	var pages [pagesPerWord]byte
	mincore(f.data[word*pagesPerWord<<pageShift:][:pagesPerWord<<pageShift], &pages)
	for i, page := range pages {
		resident |= uint64(page&1) << i
	}
	if f.resident[word].Store(resident); !f.expiring.Swap(true) {
		time.AfterFunc(trustFor, f.Forget)
	}
	return resident
}

// Forget drops all that is known of which pages are resident.
func (f *File) Forget() {
	f.expiring.Store(false)
	for i := range f.resident {
		f.resident[i].Store(0)
	}
}

// Guard runs use, and reports whether it ran to its end. It does not if it touches a page that
// cannot be read after all, as when the disk fails or the file was cut short.
func Guard(use func()) (finished bool) {
	before := debug.SetPanicOnFault(true)
	defer func() {
		if debug.SetPanicOnFault(before); finished {
			return
		}
		cause := recover()
		if _, fault := cause.(interface{ Addr() uintptr }); !fault && cause != nil {
			panic(cause)
		}
	}()
	use()
	return true
}
