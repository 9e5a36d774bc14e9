package allowlist

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
)

func TestAllowlistAgreesWithAPlainScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr {
		if b := byte(random.UintN(256)); random.UintN(2) == 0 {
			return netip.AddrFrom4([4]byte{b})
		}
		return netip.AddrFrom16([16]byte{byte(random.UintN(256))})
	}
	for range 500 {
		var spec List
		for range random.IntN(8) {
			spec.Prefixes = append(spec.Prefixes, netip.PrefixFrom(address(), random.IntN(10)))
		}
		list := spec.Start(nil)
		for range 50 {
			ip := address()
			flow := &filter.Flow{Record: record.Record{Conn: &record.Connection{Client: netip.AddrPortFrom(ip, 1)}}}
			if list.Request(flow).Ends() == slices.ContainsFunc(spec.Prefixes, func(p netip.Prefix) bool { return p.Contains(ip) }) {
				t.Fatalf("%v in %v", ip, spec.Prefixes)
			}
		}
	}
}
