package index

// Without Options.CacheSize the caches grow from the first size to the second with the index's files.
const (
	minDefaultCache = 64 << 20
	maxDefaultCache = 256 << 20
)

// memory is how the caches share their bytes. What the heads take comes out of the blocks.
type memory struct{ mailboxes, blocks, heads int64 }

func (x *Index) memory() memory {
	all := x.opts.CacheSize
	if all == 0 {
		all = min(minDefaultCache+x.DiskBytes()/4, maxDefaultCache)
	}
	return memory{mailboxes: all / 4, blocks: all - all/4, heads: all / 8 * 5}
}

func (x *Index) setMemory(m memory) {
	x.cache.setSize(int(m.mailboxes))
	x.db.SetCacheSize(m.blocks)
}
