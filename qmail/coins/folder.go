package coins

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/qmail"
)

// ErrNotIssued is the answer for a coin that the folder does not hold.
var ErrNotIssued = errors.New("the coin is not issued here")

const (
	// maxCachedPages bounds the cache at 16.7 million coins in 256 MiB.
	maxCachedPages = 1 << 14

	// trustFor is how long a cached page answers before its file is looked at again. A changed
	// AN must take effect within a second.
	trustFor = 900 * time.Millisecond

	// coarsestTick is the coarsest unit in which a file system keeps times. Until a file's last
	// change is that old, another write could leave its stamp as it is.
	coarsestTick = 2 * time.Second
)

// Folder looks up ANs in a folder of coin pages, which it only reads and which others may rewrite
// at any time. It is safe for concurrent use.
//
// It caches pages at 16 bytes and a bit for each coin. A page in use costs one stat a second, and
// one that nobody asks for costs nothing.
type Folder struct {
	dir      string
	identity fs.FileInfo
	uptime   func() time.Duration

	// cached finds a page's slot by denomination, then by the two bytes of its number.
	cached [denominations][256]atomic.Pointer[[256]atomic.Pointer[slot]]

	mu       sync.Mutex // Guards what follows and writes to cached. Taken before any slot's lock.
	slots    []*slot
	capacity int
	victim   int    // The next slot to reuse once there are as many as capacity.
	arena    []byte // The slots' ANs, outside the heap so that they do not inflate its growth target.
	scratch  page
}

// slot holds one cached page. A reader must check id, since slots are reused.
type slot struct {
	mu           sync.Mutex
	id           pageID
	settled      bool // Any later write will change the stamp.
	trustedUntil time.Duration
	ans          []byte
	issued       [coinsPerPage / 64]uint64

	path       string
	stamp      stamp
	stampSince time.Duration
}

// stamp changes when a file does, unless both happen within one tick of the file system's clock.
type stamp struct {
	inode                       uint64
	size                        int64
	modifiedNanos, changedNanos int64
}

// OpenFolder checks that dir is a folder and reads nothing in it yet.
func OpenFolder(dir string) (*Folder, error) {
	identity, err := statFolder(dir)
	if err != nil {
		return nil, err
	}
	opened := time.Now()
	f := &Folder{dir: dir, identity: identity, capacity: maxCachedPages}
	f.uptime = func() time.Duration { return time.Since(opened) }
	if f.arena = reserve(maxCachedPages * coinsPerPage * anSize); f.arena != nil {
		runtime.AddCleanup(f, release, f.arena)
	}
	return f, nil
}

func statFolder(dir string) (fs.FileInfo, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the coin folder %s does not exist", dir)
	case err != nil:
		return nil, fmt.Errorf("coin folder: %w", err)
	case !info.IsDir():
		return nil, fmt.Errorf("the coin folder %s is a file", dir)
	}
	return info, nil
}

// AN returns a coin's secret as it was less than a second ago. ErrNotIssued is never stale, so a
// coin works as soon as it is issued. Any other error means that the answer is unknown.
func (f *Folder) AN(m qmail.Mailbox) (qmail.AN, error) {
	defer runtime.KeepAlive(f) // It owns the arena.
	id, place, ok := locate(m)
	if !ok {
		return qmail.AN{}, ErrNotIssued
	}
	if s := f.slot(id); s != nil {
		if an, known, err := s.lookUp(id, place, f.uptime()); known {
			return an, err
		}
	}
	return f.load(id, place)
}

// Check reports whether the folder is still there and can be read.
func (f *Folder) Check() error {
	info, err := statFolder(f.dir)
	if err != nil {
		return err
	}
	dir, err := os.Open(f.dir)
	if err != nil {
		return fmt.Errorf("coin folder: %w", err)
	}
	defer dir.Close()
	switch _, err := dir.Readdirnames(1); {
	case errors.Is(err, io.EOF) && !os.SameFile(info, f.identity):
		return fmt.Errorf("an empty folder has taken the place of the coin folder %s; is its disk mounted?", f.dir)
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("coin folder: %w", err)
	}
	return nil
}

func (f *Folder) slot(id pageID) *slot {
	if table := f.cached[id.denomination-qmail.MinDenomination][id.number>>8].Load(); table != nil {
		return table[byte(id.number)].Load()
	}
	return nil
}

func (f *Folder) setSlot(id pageID, s *slot) {
	table := &f.cached[id.denomination-qmail.MinDenomination][id.number>>8]
	if table.Load() == nil {
		table.Store(new([256]atomic.Pointer[slot]))
	}
	table.Load()[byte(id.number)].Store(s)
}

// lookUp answers from the cache, unless only reading the file can tell.
func (s *slot) lookUp(id pageID, place int, now time.Duration) (an qmail.AN, known bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.id != id {
		return an, false, nil
	}
	issued := s.issued[place/64]&(1<<(place%64)) != 0
	if !issued || now >= s.trustedUntil {
		if !s.unchanged() {
			s.trustedUntil = 0
			return an, false, nil
		}
		s.trustedUntil = now + trustFor
	}
	if !issued {
		return an, true, ErrNotIssued
	}
	return qmail.AN(s.ans[place*anSize:]), true, nil
}

func (s *slot) unchanged() bool {
	if !s.settled {
		return false
	}
	current, err := stampOf(s.path)
	return err == nil && current == s.stamp
}

// load reads a page into the cache. Failures are not cached.
func (f *Folder) load(id pageID, place int) (qmail.AN, error) {
	path := id.path(f.dir)
	f.mu.Lock()
	defer f.mu.Unlock()

	// Time and stamp come first: a write during the read must not be taken as seen.
	now, wallNow := f.uptime(), time.Now()
	current, err := stampOf(path)
	if err == nil {
		err = f.scratch.read(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = f.explainMissingPage()
	}
	if err != nil {
		return qmail.AN{}, err
	}

	s := f.claim(id)
	defer s.mu.Unlock()
	if s.path != path || s.stamp != current {
		s.path, s.stamp, s.stampSince = path, current, now
	}
	s.settled = now-s.stampSince > coarsestTick || wallNow.Sub(time.Unix(0, current.changedNanos)) > coarsestTick
	s.trustedUntil = now + trustFor
	s.fill(&f.scratch)

	if an, issued := f.scratch.entry(place); issued {
		return an, nil
	}
	return qmail.AN{}, ErrNotIssued
}

// explainMissingPage tells a coin without a page from a folder that has vanished.
func (f *Folder) explainMissingPage() error {
	if info, err := os.Stat(f.dir); err == nil && os.SameFile(info, f.identity) {
		return ErrNotIssued
	}
	return cmp.Or(f.Check(), ErrNotIssued)
}

// claim returns the page's slot, locked. The caller holds f.mu.
func (f *Folder) claim(id pageID) *slot {
	s := f.slot(id)
	switch {
	case s != nil:
	case len(f.slots) < f.capacity:
		const size = coinsPerPage * anSize
		if s = new(slot); f.arena != nil {
			s.ans = f.arena[len(f.slots)*size:][:size]
		} else {
			s.ans = make([]byte, size)
		}
		f.slots = append(f.slots, s)
	default:
		s, f.victim = f.slots[f.victim], (f.victim+1)%f.capacity
		f.setSlot(s.id, nil)
	}
	s.mu.Lock()
	s.id = id
	f.setSlot(id, s)
	return s
}

func (s *slot) fill(p *page) {
	clear(s.issued[:])
	for place := range coinsPerPage {
		if an, issued := p.entry(place); issued {
			*(*qmail.AN)(s.ans[place*anSize:]) = an
			s.issued[place/64] |= 1 << (place % 64)
		}
	}
}
