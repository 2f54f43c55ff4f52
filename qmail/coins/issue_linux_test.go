package coins

import (
	"sync"
	"testing"

	"github.com/beacon/beacon/qmail"
)

func TestConcurrentIssuersLoseNoCoin(t *testing.T) {
	f := newTestFolder(t, 1)
	var issuers sync.WaitGroup
	for serial := range qmail.Serial(16) {
		issuers.Go(func() {
			if err := issue(f.dir, coin(serial), derivedAN(coin(serial))); err != nil {
				t.Error(err)
			}
		})
	}
	issuers.Wait()
	for serial := range qmail.Serial(16) {
		f.want(coin(serial), derivedAN(coin(serial)), nil)
	}
}
