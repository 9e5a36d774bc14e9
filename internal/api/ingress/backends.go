package ingress

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

const (
	// relayTimeout is the least silence that ends a relayed connection.
	relayTimeout = time.Hour
	maxWeight    = 256
)

// backendKey tells the backends of one Ingress apart.
type backendKey struct {
	main servicePort
	// canary has a share out of maxWeight, if the backend has both.
	canary          servicePort
	share           int
	secure, relayed bool
}

func targetOf(backend int) []table.Target {
	if backend == 0 {
		return table.FirstBackend
	}
	return []table.Target{{Weight: 1, Backend: backend}}
}

// backend returns a backend's number, and adds it if it is new.
func (l *lowering) backend(key backendKey) int {
	if n, known := l.numbers[key]; known {
		return n
	}
	b := &table.Backend{Algorithm: *cmp.Or(l.Algorithm, new(table.RoundRobin)), Check: table.Check{Interval: cmp.Or(l.api.cfg.Defaults.CheckInterval, 5*time.Second)}}
	if l.own != nil {
		*b = l.own.Backend
	}
	if host := l.verdict.Host; host[0] != '*' {
		b.Check.RouteHost = host
	}
	b.Services = []table.Service{l.service(key.main, key, true)}
	if len(b.Services[0].Endpoints) == 0 && l.Fallback != "" {
		if fallback := l.service(servicePort{name: l.Fallback}, backendKey{}, false); len(fallback.Endpoints) > 0 {
			b.Services[0] = fallback
		}
	}
	if key.canary.name != "" {
		b.Services = append(b.Services, l.service(key.canary, key, true))
		b.Services[0].Weight, b.Services[1].Weight = maxWeight-key.share, key.share
	}
	l.numbers[key], l.backends = len(l.backends), append(l.backends, b)
	return len(l.backends) - 1
}

// service returns the endpoints of a Service's port, or of its first if none is given.
func (l *lowering) service(ref servicePort, key backendKey, report bool) table.Service {
	id := table.ID{Namespace: l.id.Namespace, Name: ref.name}
	given := cmp.Or(ref.port.Name, strconv.Itoa(int(ref.port.Number)))
	port, found := l.refs.ServicePort(id, ref.port.Number, ref.port.Name)
	sel := compile.Selection{Port: port.Name, ByName: true, Clear: !key.secure && !key.relayed}
	sel.H2C = sel.Clear && l.Protocol == nginx.GRPC
	switch {
	case given == "0":
		sel.Port, sel.ByName = l.refs.FirstPort(id), found != compile.NoService
	case found != compile.PortFound:
		// As in ingress-nginx, it may be the pods' own. In files there may be no Service.
		sel.Port, sel.ByName = given, false
	}
	var policy *table.ZonePolicy
	if l.own != nil {
		policy = l.own.ZonePolicy
	}
	s := l.refs.Service(id, sel, policy, l.api.cfg.Defaults.ZonePolicy)
	switch s.Weight = 1; {
	case len(s.Endpoints) > 0 || !report:
	case l.refs.IsExternalName(id):
		l.warn(verdict.Differs, "spec.rules", "names the Service %q, an ExternalName, which the router does not follow: its requests get 503", ref.name)
	case found == compile.NoService:
		l.warn(ServiceMissing, "spec.rules", "names the Service %q, which does not exist", ref.name)
	case found == compile.NoPort && given != "0":
		l.warn(PortMissing, "spec.rules", "names the port %s, which the Service %q does not have", given, ref.name)
	}
	if key.secure {
		s.Trust = &table.Trust{Roots: table.RootsNone, Name: l.PodTLS.Name, SendSNI: l.PodTLS.SendSNI && l.PodTLS.Name != "", Client: l.podTrust.Client}
		if l.podTrust.CA != nil {
			s.Trust.Roots, s.Trust.CA, s.Trust.Name = table.RootsOwn, l.podTrust.CA, cmp.Or(l.PodTLS.Name, ref.name+"."+id.Namespace+".svc")
		}
	}
	return s
}

// lowerPath adds the rules that lead to a path's pods.
func (l *lowering) lowerPath(h *held, p *path, rule table.Rule) {
	if p.service.name == "" {
		l.warn(verdict.NoEffect, "spec.rules", "has a backend that is not a Service, whose requests get 503")
		l.add(rule.Match, rule.Priority, []table.Filter{&respond.Fixed{Status: 503}})
		return
	}
	rule.ServerTimeout, rule.TunnelTimeout = l.Timeout, l.Timeout
	key := backendKey{main: p.service, secure: l.Protocol == nginx.HTTPS}
	if l.Protocol == nginx.AsClient {
		rule.Serves = table.Clear | table.ClearAgain
		l.addTargets(h, p, rule, key)
		rule.Serves, key.secure = table.Secure, true
	}
	l.addTargets(h, p, rule, key)
}

var anyValue = regexp.MustCompile(`.`)

// addTargets shares a rule's requests with a canary: by affinity, header, cookie and weight, in that order.
func (l *lowering) addTargets(h *held, p *path, rule table.Rule, key backendKey) {
	rule.Targets = targetOf(l.backend(key))
	if l.split != nil {
		l.route.Rules = append(l.route.Rules, l.split.Rules(rule)...)
	}
	other, service := h.near.canaryFor(p)
	if other == nil || other.Closed.Reason != "" || service.name == "" || service == p.service {
		l.route.Rules = append(l.route.Rules, rule)
		return
	}
	c, main := other.Canary, rule.Targets
	trial := l.backend(backendKey{main: service, secure: key.secure})
	if len(l.backends[trial].Services[0].Endpoints) == 0 {
		l.route.Rules = append(l.route.Rules, rule)
		return
	}
	// Each rule comes before those that follow it, and all before the main one.
	before := len(c.Choices) + 1
	when := func(condition table.Condition, targets []table.Target) {
		r := rule
		r.Conditions, r.Targets = append(slices.Clip(r.Conditions), condition), targets
		r.Priority, before = r.Priority+strconv.Itoa(before), before-1
		l.route.Rules = append(l.route.Rules, r)
	}
	if l.Cookie != nil {
		// A cookie finds its pod only within one backend.
		key.canary, key.share = service, (c.Weight*maxWeight+c.Total/2)/c.Total
		if 0 < c.Weight && c.Weight < c.Total {
			key.share = min(max(key.share, 1), maxWeight-1)
		}
		rule.Targets = targetOf(l.backend(key))
		when(table.Condition{Of: table.PartCookie, Name: l.Cookie.Name, Pattern: anyValue}, rule.Targets)
	} else if c.Weight > 0 {
		rule.Targets = []table.Target{{Weight: c.Weight, Backend: trial}, {Weight: c.Total - c.Weight, Backend: main[0].Backend}}
	}
	for _, choice := range c.Choices {
		if choice.Canary {
			when(choice.Condition, targetOf(trial))
		} else {
			when(choice.Condition, main)
		}
	}
	l.route.Rules = append(l.route.Rules, rule)
}
