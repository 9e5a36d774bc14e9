package forwarded

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

var (
	ours = []string{"forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-port", "x-forwarded-proto", "x-forwarded-proto-version"}
	// synonyms are other names under which servers look for the same.
	synonyms = []string{"x-real-ip", "x-forwarded-ssl", "x-forwarded-protocol", "x-forwarded-scheme"}
)

func resembles(name string, names []string) bool {
	return (name[0] == 'x' || name[0] == 'f') && slices.ContainsFunc(names, func(other string) bool { return filter.LooksLike(name, other) })
}

func isOurs(name string) bool    { return resembles(name, ours) }
func isSynonym(name string) bool { return resembles(name, synonyms) }

// Proxies are the peers whose word about the client is believed.
type Proxies []netip.Prefix

// Has reports whether a peer is one of them.
func (p Proxies) Has(ip netip.Addr) bool {
	return slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return prefix.Contains(ip) })
}

// Client returns the last address in X-Forwarded-For that is no proxy's, or else
// the first, or nothing if there is none. All before it is the client's own claim.
// One that cannot be read gives the unspecified address, lest the client be taken
// for the proxy.
func (p Proxies) Client(fields message.Fields) (client netip.Addr) {
	for _, line := range slices.Backward(fields) {
		for list := line.Value; line.Name == "x-forwarded-for" && list != ""; {
			comma := strings.LastIndexByte(list, ',')
			element := message.TrimBlanks(list[comma+1:])
			if list = list[:max(comma, 0)]; element == "" {
				continue
			}
			if client = parseAddr(element); !p.Has(client) {
				return client
			}
		}
	}
	return client
}

// parseAddr also takes a port, which some load balancers add.
func parseAddr(text string) netip.Addr {
	ip, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		ip = withPort.Addr()
	}
	return cmp.Or(ip.WithZone("").Unmap(), netip.IPv4Unspecified())
}

// Screen removes the look-alikes of the forwarded headers, whatever a route's
// mode. With OnlyProxies it also removes the real ones of any other peer.
type Screen struct{ OnlyProxies bool }

// Describe implements a filter.
func (*Screen) Describe() (name, text string) { return "", "" }

// Phase implements a filter.
func (*Screen) Phase() filter.Phase { return filter.Clean }

// Request implements [filter.Request].
func (s *Screen) Request(f *filter.Flow) filter.Outcome {
	distrusted := s.OnlyProxies && !f.Proxied
	f.Request.Fields.DeleteFunc(func(line message.Field) bool {
		return isOurs(line.Name) && (distrusted || !slices.Contains(ours, line.Name)) || distrusted && isSynonym(line.Name)
	})
	return filter.Outcome{}
}
