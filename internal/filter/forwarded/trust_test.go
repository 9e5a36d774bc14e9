package forwarded

import (
	"net/netip"
	"testing"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func FuzzClient(f *testing.F) {
	for _, seed := range []string{"10.0.0.1", "junk, [::1]:80,,", "fe80::1%a"} {
		f.Add(seed)
	}
	proxies := Proxies{netip.MustParsePrefix("10.0.0.0/8")}
	f.Fuzz(func(t *testing.T, claimed string) {
		// Whatever a client claims, the proxy adds what it saw.
		got := proxies.Client(message.Fields{{Name: "x-forwarded-for", Value: claimed + ", 192.0.2.1:4, 10.1.1.1"}})
		if got != netip.MustParseAddr("192.0.2.1") {
			t.Errorf("%q gives %s", claimed, got)
		}
		if got := proxies.Client(message.Fields{{Name: "x-forwarded-for", Value: claimed}}); got.Zone() != "" || got.Is4In6() {
			t.Errorf("%q gives %s", claimed, got)
		}
	})
}
