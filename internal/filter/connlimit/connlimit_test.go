package connlimit

import (
	"net/netip"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestRateLimitsSlideAndCountIPv6(t *testing.T) {
	var l limiter
	now, ip := netio.Now(), netip.MustParseAddr("2001:db8::1")
	limits := &Limits{HTTPRate: Limit{Set: true, N: 10}}
	for _, step := range []struct {
		after    time.Duration
		admitted int
	}{{0, 10}, {9 * time.Second, 0}, {6 * time.Second, 5}, {20 * time.Second, 10}} {
		now = now.Add(step.after)
		admitted := 0
		for range 20 {
			if v := l.enter(ip, limits, true, now); v != nil {
				admitted++
				v.Finish(nil)
			}
		}
		if admitted != step.admitted {
			t.Fatalf("after %v more, %d were admitted, want %d", step.after, admitted, step.admitted)
		}
	}
}

func TestTheRateTableIsBoundedAndKeepsActiveClients(t *testing.T) {
	var l limiter
	now, limits := netio.Now(), &Limits{Concurrent: Limit{Set: true, N: 2}}
	active := netip.MustParseAddr("::1")
	held := l.enter(active, limits, true, now)
	for i := range maxVisitors + 100 {
		l.enter(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), limits, true, now).Finish(nil)
	}
	if len(l.visitors) != maxVisitors || l.enter(active, limits, true, now) != nil {
		t.Fatalf("%d clients are remembered, or the active one is not", len(l.visitors))
	}
	held.Finish(nil)
	if l.sweep(now.Add(time.Minute)); l.visitors != nil {
		t.Fatalf("%d clients outlived their time", len(l.visitors))
	}
}
