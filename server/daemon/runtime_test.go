package daemon

import (
	"math"
	"testing"

	"github.com/beacon/beacon/server"
)

const mib = 1 << 20

func TestCachesAndBuffersFitInHalfOfAMemoryLimit(t *testing.T) {
	for _, limit := range []int64{64 * mib, 256 * mib, 4096 * mib} {
		for _, o := range []server.Options{{}, {CoinCache: 8192 * mib}, {CoinCache: math.MaxInt64, Engine: server.EngineOptions{IndexCache: math.MaxInt64}}} {
			p := planMemory(limit, &o)
			const floors = 6 * mib
			if sum := p.indexCache + p.coinCache + 2*p.buffers; sum > limit/2+floors || min(p.indexCache, p.coinCache, p.buffers) < 2*mib ||
				p.heap+p.coinCache > limit/4*3 || p.heap < p.indexCache+2*p.buffers {
				t.Errorf("%d MiB are shared as %+v", limit/mib, p)
			}
		}
	}
}

func TestSizesThatFitAMemoryLimitAreObeyed(t *testing.T) {
	p := planMemory(8192*mib, &server.Options{CoinCache: mib, Engine: server.EngineOptions{IndexCache: 3000 * mib}})
	if p.indexCache != 3000*mib || p.coinCache != mib || p.buffers != server.DefaultBufferSize {
		t.Errorf("the plan is %+v", p)
	}
}
