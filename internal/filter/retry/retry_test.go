package retry

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestRetriesStayWithinTheirBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour - time.Duration(netio.Now())) // the bubble begins before the clock does
		running, retries := (&Policy{Statuses: []int{503}, Retries: 2}).Start(new(filter.State)), 0
		for range 10_000 { // in ten seconds, and all fail
			f := &filter.Flow{Record: record.Record{Start: netio.Now()}}
			running.Request(f)
			for tries, again := 1, true; again; tries++ {
				if _, again = f.Retry.Again(503, tries); again {
					retries++
				}
			}
			time.Sleep(time.Millisecond)
		}
		if retries < 2000 || retries > 2000+100+20 {
			t.Errorf("%d retries", retries)
		}
	})
}
