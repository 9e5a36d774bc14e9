package direct

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// plan is a Spec that has been checked and whose references have been read.
type plan struct {
	spec    Spec
	entries []*entry
	material
}

func newPlan(spec Spec, inCluster bool, old material) (*plan, error) {
	entries, err := spec.entries()
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		for _, t := range e.targets {
			if inCluster && t.name != "" {
				return nil, e.at.errorf(t.field, "names such as %s are resolved only outside a cluster; give an IP address or a Service", t.name)
			}
		}
	}
	p := &plan{spec: spec, entries: entries}
	if p.material, err = load(spec.Certificates, entries, old); err != nil {
		return nil, err
	}
	return p, nil
}

// names returns the names among the addresses, each with an entry that uses it.
func (p *plan) names() map[string]object.Origin {
	names := map[string]object.Origin{}
	for _, e := range slices.Backward(p.entries) {
		for _, t := range e.targets {
			if t.name != "" {
				names[t.name] = e.at.origin
			}
		}
	}
	return names
}

// events returns every entry as it stands, given the addresses of names.
func (p *plan) events(answers map[string][]netip.Addr) []object.Event {
	events := make([]object.Event, 0, len(p.entries))
	for _, e := range p.entries {
		route := e.route
		if e.certificate != "" {
			route = route.DeepCopy()
			pair := p.pairs[e.certificate]
			route.Spec.TLS.Certificate, route.Spec.TLS.Key = pair.certificate, pair.key
		}
		direct := &object.Direct{Endpoints: p.endpoints(e, answers), Listener: e.listener, SendProxy: e.sendProxy, CheckPort: e.check.Port}
		if e.check.HTTPS {
			direct.CheckTrust = p.trust(e.check.Verify, "")
		}
		events = append(events, object.Event{
			Key:    object.Key{Kind: object.Route, Namespace: route.Namespace, Name: route.Name},
			Origin: e.at.origin, Route: route, Direct: direct,
		})
	}
	return events
}

func (p *plan) endpoints(e *entry, answers map[string][]netip.Addr) []table.Endpoint {
	var endpoints []table.Endpoint
	for _, t := range e.targets {
		ips, host := answers[t.name], t.name
		if t.name == "" {
			ips, host = []netip.Addr{t.ip}, t.ip.WithZone("").String()
		}
		var trust *table.Trust
		if t.scheme == "https" {
			trust = p.trust(e.verify, host)
		}
		for _, ip := range ips {
			endpoints = append(endpoints, table.Endpoint{
				ID:   fmt.Sprintf("ept:%s::%s:%d", e.route.Spec.To.Name, ip, t.port),
				Addr: netip.AddrPortFrom(ip, t.port), Zone: t.zone,
				H2C: t.scheme == "h2c", Backup: t.backup, Trust: trust,
			})
		}
	}
	// Of two mentions of an address the first counts, so it is not a backup.
	slices.SortStableFunc(endpoints, func(a, b table.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(endpoints, func(a, b table.Endpoint) bool { return a.ID == b.ID })
}

func (p *plan) trust(v Verify, host string) *table.Trust {
	t := &table.Trust{Roots: table.RootsSystem, Name: strings.TrimSuffix(strings.ToLower(cmp.Or(v.ServerName, host)), ".")}
	// An address is no server name (RFC 6066, 3).
	_, err := netip.ParseAddr(t.Name)
	t.SendSNI = err != nil && t.Name != ""
	if v.InsecureSkipVerify {
		t.Roots = table.RootsNone
	} else if v.CA != (PEM{}) {
		t.Roots, t.CA = table.RootsOwn, p.cas[v.CA]
	}
	return t
}
