package app

import (
	"net/netip"
	"testing"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/proxy"
)

func TestATenantsURLReachesNoMoreThanItsEndpoints(t *testing.T) {
	r := &Router{proxy: proxy.New(proxy.Config{})}
	inCluster := func(ip netip.Addr) string { return compile.Restriction(ip, false) }
	// Nothing is dialled here.
	for address, allowed := range map[string]bool{
		"10.0.0.1:80": true, "127.0.0.1:80": false, "[::ffff:127.0.0.1]:80": false, "169.254.169.254:80": false, "[fe80::1%eth0]:80": false, "0.0.0.0:80": false,
	} {
		if err := r.mayDial(address, inCluster); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
}
