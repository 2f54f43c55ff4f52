// Package coins reads and writes the files that hold ANs: a server's coin pages, and a user's
// key files.
//
// A coin folder has the layout of raidax's Data folder. The page DD/HH/PPPP.bin holds the 1,024
// coins of denomination DD whose serial divided by 1,024 is PPPP; HH is the high byte of PPPP.
// Each coin has an entry:
//
//	+---------+-----------------------+
//	| AN (16) | 0 if not issued (1)   |
//	+---------+-----------------------+
//
// A coin that was withdrawn has the text "withdrawn" in place of its AN.
package coins

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/beacon/beacon/qmail"
)

// MaxSerial is the highest serial that a coin page can hold.
const MaxSerial qmail.Serial = pagesPerDenomination*coinsPerPage - 1

const (
	coinsPerPage         = 1024
	pagesPerDenomination = 1 << 16
	denominations        = int(qmail.MaxDenomination-qmail.MinDenomination) + 1

	anSize    = len(qmail.AN{})
	entrySize = anSize + 1
	pageSize  = coinsPerPage * entrySize
)

// pageID names a page.
type pageID struct {
	denomination qmail.Denomination
	number       uint16
}

// locate returns a coin's page and its index there. It fails for a coin that no page can hold.
func locate(m qmail.Mailbox) (id pageID, index int, ok bool) {
	if !m.Denomination.Valid() || m.Serial > MaxSerial {
		return pageID{}, 0, false
	}
	return pageID{m.Denomination, uint16(m.Serial / coinsPerPage)}, indexInPage(m), true
}

func indexInPage(m qmail.Mailbox) int { return int(m.Serial % coinsPerPage) }

// coinAt is the reverse of locate.
func (id pageID) coinAt(index int) qmail.Mailbox {
	return qmail.Mailbox{Denomination: id.denomination, Serial: qmail.Serial(int(id.number)*coinsPerPage + index)}
}

func (id pageID) path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("%02x/%02x/%04x.bin", byte(id.denomination), id.number>>8, id.number))
}

// pageAt is the reverse of path.
func pageAt(path string) (id pageID, ok bool) {
	denominationDir := filepath.Base(filepath.Dir(filepath.Dir(path)))
	var denomination byte
	_, err := fmt.Sscanf(denominationDir+" "+filepath.Base(path), "%x %x.bin", &denomination, &id.number)
	id.denomination = qmail.Denomination(denomination)
	return id, err == nil
}

// page is a page as it lies on disk.
type page [pageSize]byte

func (p *page) entry(index int) (an qmail.AN, issued bool) {
	entry := p[index*entrySize:]
	return qmail.AN(entry), entry[anSize] != 0
}

func (p *page) issue(index int, an qmail.AN) {
	entry := p[index*entrySize:]
	copy(entry, an[:])
	entry[anSize] = 1
}

// withdrawnEntry tells a coin that was withdrawn from one that the folder has lost. Its last byte is 0.
var withdrawnEntry = [entrySize]byte{'w', 'i', 't', 'h', 'd', 'r', 'a', 'w', 'n'}

func (p *page) withdraw(index int) { copy(p.bytesOf(index), withdrawnEntry[:]) }

func (p *page) blank(index int) { clear(p.bytesOf(index)) }

func (p *page) isBlank(index int) bool { return [entrySize]byte(p.bytesOf(index)) == [entrySize]byte{} }

func (p *page) bytesOf(index int) []byte { return p[index*entrySize:][:entrySize] }

func (p *page) read(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	n, err := io.ReadFull(f, p[:])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("coin page %s has %d bytes, not %d", path, n, pageSize)
	}
	return err
}
