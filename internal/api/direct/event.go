package direct

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// plan is a Spec that has been checked and whose references have been read.
type plan struct {
	spec    routespec.Spec
	entries []*entry
	material
	zonePolicy table.ZonePolicy
	httpsPort  int
	// relayingScopes have a passthrough route for every host.
	relayingScopes []string
}

func newPlan(spec routespec.Spec, config *Config) (*plan, error) {
	entries, err := entriesOf(spec, &config.Defaults)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		for _, t := range e.allTargets() {
			if config.InCluster && t.name != "" {
				return nil, e.at.Errorf(t.field, "names such as %s are resolved only outside a cluster; give an IP address or a Service", t.name)
			}
		}
	}
	p := &plan{spec: spec, entries: entries, zonePolicy: config.Defaults.ZonePolicy, httpsPort: config.HTTPSPort}
	for _, e := range entries {
		if e.name.Termination == table.Passthrough && slices.Contains(e.hosts, anyHost) {
			p.relayingScopes = append(p.relayingScopes, e.scopes...)
		}
	}
	p.material, _ = load(spec.Certificates, entries, material{}) // It keeps its faults, which harm only the routes that need it.
	return p, nil
}

// names returns the names among the addresses, each with an entry that uses it.
func (p *plan) names() map[string]object.Origin {
	names := map[string]object.Origin{}
	for _, e := range slices.Backward(p.entries) {
		for _, t := range e.allTargets() {
			if t.name != "" {
				names[t.name] = e.at.Origin
			}
		}
	}
	return names
}

// events returns every entry as it stands, given the addresses of names.
func (p *plan) events(answers map[string][]netip.Addr) []object.Event {
	events := make([]object.Event, 0, len(p.entries))
	for _, e := range p.entries {
		id := e.name.ID
		events = append(events, object.Event{Key: object.Key{Kind: object.Direct, Namespace: id.Namespace, Name: id.Name}, Origin: e.at.Origin, Direct: p.lower(e, answers)})
	}
	return events
}

func (p *plan) endpoints(e *entry, targets []target, answers map[string][]netip.Addr) []table.Endpoint {
	var endpoints []table.Endpoint
	for _, t := range targets {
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
				ID:   fmt.Sprintf("ept:%s::%s:%d", e.service, ip, t.port),
				Addr: netip.AddrPortFrom(ip, t.port), Zone: t.zone,
				H2C: t.scheme == "h2c", Backup: t.backup, Weight: t.weight, Drained: t.drained, Trust: trust,
			})
		}
	}
	// Of two mentions of an address the first counts, so it is not a backup.
	slices.SortStableFunc(endpoints, func(a, b table.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(endpoints, func(a, b table.Endpoint) bool { return a.ID == b.ID })
}

func (p *plan) trust(v routespec.Verify, host string) *table.Trust {
	t := &table.Trust{Roots: table.RootsSystem, Name: strings.TrimSuffix(strings.ToLower(cmp.Or(v.ServerName, host)), ".")}
	// An address is no server name (RFC 6066, 3).
	_, err := netip.ParseAddr(t.Name)
	t.SendSNI = err != nil && t.Name != ""
	if v.InsecureSkipVerify {
		t.Roots = table.RootsNone
	} else if v.CA != (routespec.PEM{}) {
		t.Roots, t.CA = table.RootsOwn, p.cas[v.CA]
	}
	return t
}
