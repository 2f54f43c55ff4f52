package index

// Without Options.CacheSize, the caches grow with the index's files from the first size to the second.
const (
	minDefaultCache = 64 << 20
	maxDefaultCache = 256 << 20
)

// budget is how the caches share their bytes.
type budget struct {
	mailboxes int64 // For the mailboxCache.
	blocks    int64 // For Pebble's cache and the headTable together.
	maxHeads  int64 // The most of that which the headTable may take.
}

func (x *Index) budget() budget {
	all := x.opts.CacheSize
	if all == 0 {
		all = min(minDefaultCache+x.DiskBytes()/4, maxDefaultCache)
	}
	return budget{mailboxes: all / 4, blocks: all - all/4, maxHeads: all / 8 * 5}
}

// resizeCaches is called by Open, and then only by the worker.
func (x *Index) resizeCaches(b budget) {
	x.cache.setCapacity(int(b.mailboxes))
	x.db.SetCacheSize(b.blocks)
}
