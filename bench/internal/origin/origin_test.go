package origin

import (
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/zonerouter/zonerouter/bench/internal/site"
)

func TestPodsHoldTheProxyToItsWork(t *testing.T) {
	s := site.Site{Routes: 600, Services: 300, Pods: 2}
	o := &Origin{site: s, reached: make([]atomic.Bool, s.Routes)}
	podOf := func(route int) netip.AddrPort { return s.Route(route).Pods[1].Addr }
	for _, c := range []struct {
		about   string
		pod     netip.AddrPort
		host    string
		missing string
		want    bool
	}{
		{"its own pod", podOf(251), "r251.bench.test", "", true},
		{"another route of the service", podOf(251), "r551.bench.test", "", true},
		{"another service's pod", podOf(1), "r251.bench.test", "", false},
		{"an unknown route", podOf(0), "r600000000000000000000000.bench.test", "", false},
		{"a header left out", podOf(7), "r7.bench.test", "Forwarded", false},
		{"the bare relay", netip.MustParseAddrPort("127.0.0.1:80"), "r8.bench.test", "Forwarded", true},
	} {
		err := o.admit(net.TCPAddrFromAddrPort(c.pod), []byte(c.host), func(header string) bool { return header != c.missing })
		if (err == nil) != c.want {
			t.Errorf("%s: %v", c.about, err)
		}
	}
	if requests, reached, again := o.Requests(), o.Reached(), o.Reached(); requests != 3 || reached != 3 || again != 0 {
		t.Errorf("%d requests reached %d routes, and then %d", requests, reached, again)
	}
}
