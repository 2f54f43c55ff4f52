package backup

// This file is how an update copies the embedded key store. Only a removal removes a key from the
// backup. A removal leaves a mark in its page, so a key of which the store has no trace is one that it lost.

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/qmail/coins"
)

// keyUpdate is one call of copyKeys.
type keyUpdate struct {
	*update
	storeIsLater bool // Where both have a key, or its removal, the store's stands.
	found        coins.Difference
}

func (u *update) copyKeys(storeIsLater bool) error {
	k := keyUpdate{update: u, storeIsLater: storeIsLater}
	copiedBefore := u.report.CopiedBytes
	if err := k.copyPages(); err != nil {
		return err
	}
	u.next.Keys = u.last.Keys
	if storeIsLater {
		u.next.Keys = u.store.keysVersion() // It is read after the pages, which may have changed meanwhile.
	}
	u.next.KeysRead = cmp.Or(u.last.KeysRead, u.last.Began)
	if u.report.CopiedBytes > copiedBefore {
		u.next.KeysRead = time.Now().UTC()
	}
	if k.found.Lacking > 0 {
		u.warn("%s lacks %d of the backup's keys, such as that of %s, with no sign that they were removed, so the backup keeps them",
			u.store.dir, k.found.Lacking, k.found.FirstLacking)
	}
	if k.found.Changed > 0 && !storeIsLater {
		u.warn("%d of the keys in %s differ from the backup's and may be older, so the backup keeps its own: update it from a running node that is in touch",
			k.found.Changed, u.store.dir)
	}
	return nil
}

func (k *keyUpdate) copyPages() error {
	names, err := k.store.pagesUnder(datadir.CoinsDir)
	if err != nil {
		return err
	}
	copies := map[string]entry{}
	for _, c := range k.last.Files {
		if isPage(c.Path) {
			copies[c.Path] = c
		}
	}
	for _, name := range names {
		page, err := k.store.read(name)
		if err != nil {
			return err
		}
		c := copies[name]
		if int64(len(page)) < c.Size {
			continue // It was cut short, so its copy stays.
		}
		if err := k.copyPage(name, page, c); err != nil {
			return err
		}
		delete(copies, name)
	}
	for _, name := range slices.Sorted(maps.Keys(copies)) {
		k.keepOrphan(copies[name]) // A page never expires or shrinks.
	}
	return nil
}

// copyPage merges a page with its copy c, which is zero if there is none yet.
func (k *keyUpdate) copyPage(name string, page []byte, c entry) error {
	hasGoodCopy := c.Path != "" && k.faults[name] == nil
	if !hasGoodCopy || c.Checksum == checksum(0).add(page) {
		return k.copySmallFile(name, page, c)
	}
	var copied bytes.Buffer
	err := k.sendCopy(&copied, c)
	if isDamage(err) {
		k.faults[name] = err
		return k.copySmallFile(name, page, c)
	}
	if err != nil {
		return err
	}

	k.found.Add(name, copied.Bytes(), page)
	if k.storeIsLater {
		return k.copySmallFile(name, coins.MergePages(copied.Bytes(), page), c)
	}
	return k.copySmallFile(name, coins.MergePages(page, copied.Bytes()), c)
}
