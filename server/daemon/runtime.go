package daemon

import (
	"cmp"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server"
)

// tuneRuntime sets what the environment has not.
func tuneRuntime() {
	// A loop that waits for sockets holds on to its processor until the runtime notices, which can
	// take milliseconds. A commit must not queue behind that.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
	// Most of the heap is the index's cache, runs and filters. They hold no pointers, so collecting
	// is cheap, and the usual room to double would be wasted.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}

// memoryPlan is how a limit on memory is shared out, in bytes.
type memoryPlan struct {
	limit                          int64
	indexCache, coinCache, buffers int64
	heap                           int64
}

// largestDefaultCache holds the ANs of a whole RAIDA. A cache takes memory only as it fills.
const largestDefaultCache = 256 << 20

// planMemory gives the caches and the two kinds of buffer at most half of the limit, and shrinks
// them alike if they ask for more. A third stays free for sockets, filters and the page cache.
func planMemory(limit int64, o *server.Options) memoryPlan {
	p := memoryPlan{
		limit:      limit,
		indexCache: cmp.Or(o.Engine.IndexCache, min(max(limit/8, engine.DefaultIndexCache), largestDefaultCache)),
		coinCache:  cmp.Or(o.CoinCache, min(max(limit/8, coins.DefaultCacheSize), largestDefaultCache)),
		buffers:    cmp.Or(o.BufferSize, server.DefaultBufferSize),
	}
	asked := float64(p.indexCache) + float64(p.coinCache) + 2*float64(p.buffers)
	if share := float64(limit/2) / asked; share < 1 {
		for _, size := range []*int64{&p.indexCache, &p.coinCache, &p.buffers} {
			*size = max(int64(float64(*size)*share), min(*size, 2<<20)) // A whole reply fits in 2 MiB.
		}
	}
	p.heap = max(limit/3*2-p.coinCache, limit/4) // The coin cache lies outside the heap.
	return p
}

// fitMemory sizes the options and the heap for the cgroup's limit. Without one the plan is zero.
func fitMemory(o *server.Options) memoryPlan {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		o.CoinCache = cmp.Or(o.CoinCache, largestDefaultCache)
		return memoryPlan{}
	}
	p := planMemory(int64(limit), o)
	o.Engine.IndexCache, o.CoinCache, o.BufferSize, o.MemoryLimit = p.indexCache, p.coinCache, p.buffers, p.limit
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(p.heap)
	}
	p.heap = debug.SetMemoryLimit(-1)
	return p
}

func (p memoryPlan) log(log *slog.Logger) {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	log.Info("keeping within the cgroup's memory limit", "limit", size(p.limit), "heap", size(p.heap),
		"index_cache", size(p.indexCache), "coin_cache", size(p.coinCache), "buffers", size(p.buffers))
}
