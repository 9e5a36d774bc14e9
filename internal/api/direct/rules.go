package direct

import (
	"cmp"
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
	"github.com/zonerouter/zonerouter/internal/table"
)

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
