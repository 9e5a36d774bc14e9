package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
)

// Policy is one thing that a route does to its traffic.
type Policy struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

type policyList []Policy

func (l *policyList) add(name, format string, args ...any) {
	*l = append(*l, Policy{name, fmt.Sprintf(format, args...)})
}

// policies are in the order in which a request meets them.
func policies(route *table.Route, backends []*table.Backend) []Policy {
	var l policyList
	for _, listener := range route.Listeners {
		l.add("listener", "%s", listener.Address)
	}
	if route.Termination != table.Plain && route.Listeners == nil {
		l.add("plain HTTP", "%s", inClear(route))
	}
	if len(route.Rules) == 0 {
		return l
	}
	if match := route.PathMatch(); match != "" {
		l.add("match", "%s", match)
	}
	rule := &route.Rules[0]
	l.addFilters(rule.Filters)
	for _, backend := range backends {
		l.addBackend(backend)
	}
	l.addTimeouts(route, rule)
	return l
}

func (l *policyList) addFilters(filters []table.Filter) {
	for _, f := range filters {
		if name, text := f.Describe(); name != "" {
			l.add(name, "%s", text)
		}
	}
}

func (l *policyList) addTimeouts(route *table.Route, rule *table.Rule) {
	if rule.Timeout > 0 {
		l.add("request timeout", "%s in all", brief(rule.Timeout))
	}
	if route.Termination.IsHTTP() {
		l.add("timeouts", "%s of silence from the pod; %s after an upgrade", brief(rule.ServerTimeout), brief(rule.TunnelTimeout))
	} else {
		l.add("timeouts", "%s of silence", brief(rule.TunnelTimeout))
	}
}

// What a route does without TLS.
const notServed, servedToo, redirected = "not served", "served too", "redirected to HTTPS"

func inClear(route *table.Route) string {
	switch i := slices.IndexFunc(route.Rules, func(r table.Rule) bool { return r.Serves&table.Clear != 0 }); {
	case i < 0:
		return notServed
	case len(route.Rules[i].Targets) == 0:
		return redirected
	}
	return servedToo
}

func (l *policyList) addBackend(b *table.Backend) {
	for _, s := range b.Services {
		facts := []string{s.Name, fmt.Sprint("weight ", s.Weight), count(len(s.Endpoints), "endpoint")}
		if b.Algorithm != table.Source {
			facts = append(facts, "zone policy "+s.ZonePolicy.String())
		}
		if s.Idled {
			facts = append(facts, "idled")
		}
		if s.Trust != nil {
			facts = append(facts, describeTrust(s.Trust))
		}
		l.add("service", "%s", strings.Join(facts, ", "))
	}
	if b.Algorithm == table.Source {
		l.add("balancing", "source, which ignores zones")
	} else {
		l.add("balancing", "%s", b.Algorithm)
	}
	if b.MaxPerEndpoint > 0 {
		l.add("pod limit", "%d at once on each; the rest queue", b.MaxPerEndpoint)
	}
	if b.SlowStart > 0 {
		l.add("slow start", "%s", brief(b.SlowStart))
	}
	if path, _, _ := strings.Cut(b.Check.Path, "?"); path != "" {
		l.add("health check", "GET %s every %s", path, brief(b.Check.Interval))
	}
	if b.SendProxy != 0 {
		l.add("PROXY protocol", "version %d is sent", b.SendProxy)
	}
}

func describeTrust(t *table.Trust) string {
	text := [...]string{
		table.RootsDefault: "TLS against the default destination CA, or else the system's CAs", table.RootsOwn: "TLS against its own CA",
		table.RootsSystem: "TLS against the system's CAs", table.RootsNone: "TLS without verification",
	}[t.Roots]
	if t.Name != "" && t.Roots != table.RootsNone {
		text += ", as " + t.Name
	}
	return text
}

// brief writes 1h for 1h0m0s.
func brief(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
