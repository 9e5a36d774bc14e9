package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
)

// maxPrefixes bounds how much of an allowlist is spelt out.
const maxPrefixes = 8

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
func policies(route *table.Route, backend *table.Backend) []Policy {
	var l policyList
	if route.Listener != nil {
		l.add("listener", "%s", route.Listener.Address)
	} else if route.Termination != table.Plain {
		l.add("plain HTTP", "%s", [...]string{"not served", "served too", "redirected to HTTPS"}[route.Insecure])
	}
	l.addAccess(&route.Policy)
	if route.Termination.IsHTTP() {
		l.addEdits(&route.Policy)
	}
	l.addBackend(backend)
	if route.Termination.IsHTTP() {
		l.add("timeouts", "%s of silence from the pod; %s after an upgrade", brief(route.Policy.ServerTimeout), brief(route.Policy.TunnelTimeout))
	} else {
		l.add("timeouts", "%s of silence", brief(route.Policy.TunnelTimeout))
	}
	return l
}

func (l *policyList) addAccess(p *table.Policy) {
	if p.Allowlist != nil {
		prefixes := p.Allowlist.Prefixes
		switch list := strings.Trim(fmt.Sprint(prefixes[:min(len(prefixes), maxPrefixes)]), "[]"); {
		case len(prefixes) == 0:
			l.add("allowlist", "admits no one, since it has no valid entry")
		case len(prefixes) > maxPrefixes:
			l.add("allowlist", "%s and %d more", list, len(prefixes)-maxPrefixes)
		default:
			l.add("allowlist", "%s", list)
		}
	}
	if limits := p.RateLimits; limits != nil {
		// The first two count the request that they judge.
		if limits.Concurrent.Set {
			l.add("rate limit", "%d at once for each client", max(0, limits.Concurrent.N-1))
		}
		if limits.TCPRate.Set {
			l.add("rate limit", "%d in 3s for each client", max(0, limits.TCPRate.N-1))
		}
		if limits.HTTPRate.Set {
			l.add("rate limit", "%d in 10s for each client", max(0, limits.HTTPRate.N))
		}
	}
}

func (l *policyList) addEdits(p *table.Policy) {
	l.add("forwarded headers", "%s", [...]string{"append", "replace", "if-none", "never"}[p.Forwarded])
	if p.Rewrite != nil {
		l.add("rewrite", "the path becomes %s", strings.Join(p.Rewrite.Parts, "{rest}"))
	}
	l.addActions("request headers", p.RequestActions)
	l.addActions("response headers", p.ResponseActions)
	if p.AdjustCase {
		l.add("header case", "adjusted on requests")
	}
	if p.HSTS != "" {
		l.add("HSTS", "%s", p.HSTS)
	}
	if p.Cookie != nil {
		l.add("sticky cookie", "keeps a client on its pod, in any zone; named %s", p.Cookie.Name)
	}
}

// addActions gives no values, which may be credentials.
func (l *policyList) addActions(name string, actions []table.HeaderAction) {
	var steps []string
	for _, action := range actions {
		if action.Delete {
			steps = append(steps, "delete "+action.Name)
		} else {
			steps = append(steps, "set "+action.Name)
		}
	}
	if steps != nil {
		l.add(name, "%s", strings.Join(steps, ", "))
	}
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
		table.RootsDefault: "TLS against the default destination CA, if there is one", table.RootsOwn: "TLS against its own CA",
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
