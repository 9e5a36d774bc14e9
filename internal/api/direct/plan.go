package direct

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/filter/redirect"
	"github.com/zonerouter/zonerouter/internal/secret"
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

// lower returns an entry as it stands, given the addresses of names.
func (p *plan) lower(e *entry, answers map[string][]netip.Addr) *Lowered {
	l := &Lowered{Verdict: e.name, Port: e.port, zonePolicy: e.settings.ZonePolicy, Route: &table.Route{ID: e.name.ID, Termination: e.name.Termination}}
	if e.listener != nil {
		if l.Route.Listeners = []table.Listener{*e.listener}; e.listener.Protocol != table.ProtocolTCP {
			return l
		}
	}
	for i, targets := range append([][]target{e.targets}, e.others...) {
		backend, name := e.settings.Backend, e.service+strings.Repeat("+", i)
		backend.Services = []table.Service{{Name: name, Weight: 100, Endpoints: p.endpoints(e, targets, answers), ZonePolicy: *cmp.Or(l.zonePolicy, &p.zonePolicy)}}
		if e.check.HTTPS {
			backend.Check.Trust = p.trust(e.check.Verify, "")
		}
		l.Backends = append(l.Backends, &backend)
	}
	if err := p.lacks(e); err != nil {
		l.Verdict.Reason, l.Verdict.Message = admit.ExtendedValidationFailed, err.Error()
	}
	filters, faults := e.filters(secret.Value.Read, func([]target) {})
	for _, f := range filters {
		if to, ok := f.(*redirect.To); ok && to.OnlyClear {
			to.Port = p.httpsPortFor(e)
		}
	}
	closing, warnings := everyday.Closing(faults)
	for i := range warnings {
		warnings[i].Field = faults[i].Key
	}
	l.Verdict.Warnings = slices.Concat(warnings, l.Verdict.Warnings)
	policy := e.settings.Policy
	if len(l.Backends[0].Services[0].Endpoints) <= 1 && !e.wantsCookie {
		policy.Cookie = nil
	}

	hosts, scopes := e.hosts, e.scopes
	if e.listener != nil {
		hosts, scopes = []string{anyHost}, []string{e.listener.Scope}
	}
	for _, host := range hosts {
		v := e.as(host)
		one := route.WithFilters(route.Lower(v, e.insecure, &policy), slices.Concat(closing, filters))
		l.Route.Answers = one.Answers || e.listener == nil && len(e.targets) == 0 && e.admitsNobody()
		rules := e.matching(one.Rules)
		for _, scope := range scopes {
			given := len(l.Route.Certificates)
			l.add(p, e, host, scope, rules)
			// Unless an annotation says whether to obtain a certificate, a route does if it has none.
			lacks := e.certificate == "" && len(l.Route.Certificates) == given
			if e.name.Termination == table.Edge && host != anyHost && !isDeep(host) && *cmp.Or(e.settings.ACME, &lacks) {
				l.obtainable = append(l.obtainable, table.HostCertificate{Scope: scope, Host: host, Priority: rules[0].Priority[1:] + "+"})
				l.demanded = e.settings.ACME != nil
			}
		}
		if host != anyHost && scopes[0] == "" {
			if e.match != "" {
				v.Path = e.pathKey()
			}
			l.claims = append(l.claims, route.Claims(v, math.MinInt64)...)
		}
	}
	return l
}

// matching gives rules the entry's way to compare paths.
func (e *entry) matching(rules []table.Rule) []table.Rule {
	for i, rule := range rules {
		switch e.match {
		case "exact":
			rules[i].PathKind = table.PathExact
		case "prefix":
			// The rule by segments stays, since guards know the other spellings of only such a path.
			rule.PathKind = table.PathByCondition
			rule.Conditions = slices.Concat(rule.Conditions, []table.Condition{{Of: table.PartPath, Value: rule.Path, Prefix: true}})
			rules = append(rules, rule)
		}
	}
	return rules
}

// add puts one host's rules and certificates into a scope.
func (l *Lowered) add(p *plan, e *entry, host, scope string, rules []table.Rule) {
	for _, rule := range rules {
		if rule.Scope, rule.AnyDepth = scope, isDeep(host); host == anyHost {
			rule.Host, rule.AnyDepth = table.AnyHost, true
		}
		if len(rule.Targets) == 0 && p.httpsPortFor(e) != 0 {
			rule.Filters = []table.Filter{&redirect.To{Status: 302, Scheme: "https", Port: p.httpsPortFor(e)}}
		}
		l.Route.Rules = append(l.Route.Rules, rule)
	}
	if e.name.Termination != table.Edge {
		return
	}
	main := l.Route.Rules[len(l.Route.Rules)-len(rules)]
	if host != anyHost && slices.Contains(p.relayingScopes, scope) {
		l.Route.Rules = append(l.Route.Rules, table.Rule{Scope: scope, Hides: table.Relay, Match: table.Match{Host: main.Host, AnyDepth: main.AnyDepth}, Priority: main.Priority})
	}
	present := func(host, priority string, c *table.Certificate) {
		l.Route.Certificates = append(l.Route.Certificates, table.HostCertificate{Scope: scope, Host: host, Priority: priority, Certificate: c})
	}
	if named := p.pairs[e.certificate]; named != nil {
		present(main.Host, main.Priority[1:], named)
		return
	}
	// One that is only found yields to any that a route of the host names.
	for _, listed := range p.spec.Certificates {
		switch c := p.pairs[listed.Name]; {
		case c == nil:
		case host == anyHost || isDeep(host) || strings.HasPrefix(host, "*.") && !table.Covers(c, host):
			for _, name := range c.Names {
				taken := slices.ContainsFunc(l.Route.Certificates, func(h table.HostCertificate) bool { return h.Host == name && h.Scope == scope })
				if !taken && (host == anyHost || table.WildcardOver(name) == host || isDeep(host) && strings.HasSuffix(name, host[2:])) {
					present(name, "", c)
				}
			}
		case table.Covers(c, host):
			present(host, " ", c)
			return
		}
	}
}

// httpsPortFor returns the port that a route's redirect to HTTPS names, or zero.
func (p *plan) httpsPortFor(e *entry) int {
	if e.scopes[0] == "" {
		return p.httpsPort
	}
	for _, other := range p.entries {
		if l := other.listener; l != nil && l.Protocol == table.ProtocolTLS && slices.Contains(e.scopes, l.Scope) {
			address, _ := routespec.ParseListen(l.Address) // it has been checked
			return int(address.Port)
		}
	}
	return 0
}
