package ingress

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/api/ingress/step"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/claim"
	"github.com/zonerouter/zonerouter/internal/filter/bodylimit"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// The reasons for refusing an Ingress, beside those of package nginx and of the ledger.
const (
	// UnsupportedPattern is a path that RE2 cannot read.
	UnsupportedPattern verdict.Reason = "UnsupportedPattern"
	// NoMainIngress is a canary for paths that no other Ingress has.
	NoMainIngress verdict.Reason = "NoMainIngress"
	NoPaths       verdict.Reason = "NoPaths"
	TooManyPaths  verdict.Reason = "TooManyPaths"
)

// lowering is one Ingress on its way to rules.
type lowering struct {
	*ingress
	refs     *compile.Refs
	verdict  *compile.Verdict
	route    *table.Route
	backends []*table.Backend
	numbers  map[backendKey]int
	rank     string
	// closed, once it has a reason, turns every rule into a refusal.
	closed verdict.Refusal
	chains
}

// held is a host with the paths that the Ingress has won on it.
type held struct {
	*host
	paths []*path
	// near is its site in the namespace, and wide that of all who share the host.
	near, wide *site
	// redirect sends clear requests to HTTPS, and guards hold for the whole host.
	redirect, secured bool
	guards            []table.Filter
}

func (in *ingress) lower(refs *compile.Refs) compile.Lowered {
	v := &compile.Verdict{ID: in.id, UID: in.uid, Origin: in.origin, Generation: in.generation, Warnings: slices.Concat(in.Warnings, in.warnings)}
	l := &lowering{ingress: in, refs: refs, verdict: v, rank: in.priority(), closed: in.Closed, numbers: map[backendKey]int{}}
	in.describe(v)
	if in.Canary != nil {
		l.judgeCanary()
		return compile.Lowered{Verdict: v}
	}
	hosts, refusal := l.settleClaims()
	defer l.reportAsElder(hosts)
	if len(hosts) == 0 {
		refusal = cmp.Or(in.refusal, refusal, verdict.Refuse(NoPaths, "it has no path and no default backend"))
		v.Reason, v.Message = refusal.Reason, refusal.Message
		return compile.Lowered{Verdict: v}
	}

	l.route = &table.Route{ID: in.id, Termination: v.Termination}
	l.buildChains()
	for _, h := range hosts {
		l.secure(h)
		l.checkHost(h)
	}
	for _, h := range hosts {
		l.lowerHost(h)
	}
	l.route.Rules = slices.Clone(l.route.Rules) // without room to spare
	v.Reason, v.Message, v.Admitted = l.closed.Reason, l.closed.Message, l.closed.Reason == ""
	if !v.Admitted {
		l.backends, v.Status = nil, keepsHosts{}
	}
	return compile.Lowered{Verdict: v, Route: l.route, Backends: l.backends}
}

// Differs reports whether a warning means that ingress-nginx does otherwise. The
// others are faults under either, such as a missing Service.
func Differs(w verdict.Warning) bool {
	switch w.Kind {
	case verdict.Differs, verdict.BadValue, verdict.Unknown:
		return true
	case verdict.Kind(claim.HostAlreadyClaimed):
		return strings.Contains(w.Message, "another namespace")
	}
	return w.Kind == verdict.Kind(claim.InvalidHost) || w.Kind == verdict.Kind(admit.RouteNotAdmitted)
}

// keepsHosts is the Status of an Ingress that is closed.
type keepsHosts struct{}

func (in *ingress) describe(v *compile.Verdict) {
	for _, h := range in.hosts {
		v.Hosts = append(v.Hosts, cmp.Or(h.name, "*"))
	}
	if len(in.hosts) > 0 {
		if v.Host = v.Hosts[0]; len(in.hosts[0].paths) == 1 && in.hosts[0].paths[0].text != "/" {
			v.Path = in.hosts[0].paths[0].text
		}
	}
	switch {
	case in.Passthrough:
		v.Termination = table.Passthrough
	case in.Protocol == nginx.HTTPS:
		v.Termination = table.Reencrypt
	case len(in.tls) > 0 || in.wantsACME():
		v.Termination = table.Edge
	}
}

func (l *lowering) warn(kind verdict.Kind, field, format string, args ...any) {
	l.verdict.Warnings = warn(l.verdict.Warnings, kind, field, format, args...)
}

func (l *lowering) close(reason verdict.Reason, field string, err error) {
	l.closed = cmp.Or(l.closed, nginx.Closing(reason, field, err))
}

// settleClaims returns what the Ingress may serve, and the first refusal of the rest.
func (l *lowering) settleClaims() (hosts []*held, first verdict.Refusal) {
	next := 0
	var lost []verdict.Refusal
	for i := range l.hosts {
		h := &l.hosts[i]
		keys, claimed := l.api.keys(l.ingress, h), l.isClaimed(h)
		won := &held{host: h, near: l.api.sites.Get(keys[0]), wide: l.api.sites.Get(keys[1])}
		for j := range h.paths {
			var refusal verdict.Refusal
			if claimed {
				refusal, next = l.refs.Refusal(next), next+1
			} else {
				refusal = l.screen(h.name)
			}
			if refusal.Reason == claim.HostAlreadyClaimed && strings.Contains(refusal.Message, "another namespace") && !l.api.cfg.Admission.ShareHosts {
				refusal.Message += "; namespaces share a host only with --disable-namespace-ownership-check"
			}
			if refusal.Reason == "" {
				won.paths = append(won.paths, &h.paths[j])
			} else {
				lost = append(lost, refusal)
			}
		}
		if won.paths != nil {
			hosts = append(hosts, won)
		}
	}
	for _, refusal := range lost {
		if first = cmp.Or(first, refusal); hosts != nil {
			l.warn(verdict.Kind(refusal.Reason), "spec.rules", "is not served in full: %s", refusal.Message)
		}
	}
	return hosts, first
}

// judgeCanary looks for the Ingresses whose rules serve a canary.
func (l *lowering) judgeCanary() {
	v := l.verdict
	for _, h := range l.hosts {
		s := l.api.sites.Get(siteKey{h.name, l.id.Namespace})
		for i := range h.paths {
			p := &h.paths[i]
			isMain := func(m member) bool { return m.find(h.name, p) != nil }
			switch first, _ := s.canaryFor(p); {
			case !slices.ContainsFunc(s.all(asMain), isMain):
				l.warn(verdict.NoEffect, "spec.rules", "has %s%.100s, which no other Ingress of the namespace has", h.name, p.text)
			case first != l.ingress:
				l.warn(verdict.NoEffect, "spec.rules", "has %s%.100s, where only the older canary %s counts", h.name, p.text, first.id.Name)
			default:
				v.Admitted = true
			}
		}
	}
	refusal := cmp.Or(l.refusal, l.canaryFault())
	if !v.Admitted {
		refusal = cmp.Or(refusal, verdict.Refuse(NoMainIngress, "it is a canary, but not the first for any path of another Ingress in its namespace"))
	}
	v.Reason, v.Message, v.Admitted = refusal.Reason, refusal.Message, refusal.Reason == ""
	l.warn(verdict.Quirk, nginx.Prefix+"canary", "is served with the annotations of the main Ingress, and counted under its name")
}

// canaryFault says why a canary must get no traffic.
func (in *ingress) canaryFault() verdict.Refusal {
	if in.Closed.Reason == "" {
		return verdict.Refusal{}
	}
	return verdict.Refusal{Reason: in.Closed.Reason, Message: strings.Replace(in.Closed.Message, "every request gets 503", "the canary gets no traffic", 1)}
}

// isPattern reports whether a path is a regular expression.
func (h *held) isPattern(p *path) bool {
	return h.near.regular && p.kind != unmatched && !p.isChallenge()
}

var metacharacters = regexp.MustCompile(`[\\+*?()|\[\]{}^$]`)

// checkHost closes the Ingress for what cannot be done on a host.
func (l *lowering) checkHost(h *held) {
	if l.Forward != nil && l.Forward.ByHost && (h.name == "" || h.name[0] == '*') {
		l.close(nginx.BrokenGuard, nginx.Prefix+"auth-url", errors.New("without one fixed host, $host lets the client choose who admits it"))
	}
	if l.Passthrough && (h.name == "" || len(l.logins)+len(h.guards)+len(l.Locations) > 0 || slices.ContainsFunc(l.Answers, refuses)) {
		l.close(nginx.UnsupportedAnnotation, nginx.Prefix+"ssl-passthrough", errors.New("it needs a host, and relayed connections would pass its logins and snippets"))
	}
	for _, p := range h.paths {
		switch {
		case !h.isPattern(p):
			if metacharacters.MatchString(p.text) {
				l.warn(verdict.Quirk, "spec.rules", "has the path %.100q, which without use-regex is no regular expression", p.text)
			}
		case p.compiled().err != nil:
			l.close(UnsupportedPattern, "the path "+strconv.Quote(p.text[:min(len(p.text), 100)]), p.compiled().err)
		case !l.asksForPatterns():
			l.warn(verdict.Quirk, "spec.rules", "has its paths on %s read as regular expressions, as another Ingress of the namespace asks", h.name)
		case p.kind == exact || p.kind == bySegments && p.text != "/":
			l.warn(verdict.Quirk, "spec.rules", "has its paths read as regular expressions, whatever their pathType: in any case, and open at the end")
		}
	}
}

// Priorities begin with these, from the last rule of a place to the first.
const (
	rankRedirect = "!"
	rankDefault  = "#"
	rankSnippet  = "/~"
)

func (l *lowering) add(m table.Match, priority string, filters ...[]table.Filter) {
	l.route.Rules = append(l.route.Rules, table.Rule{Serves: anyPort, Match: m, Priority: priority, Filters: slices.Concat(filters...)})
}

func (l *lowering) lowerHost(h *held) {
	var front []table.Filter
	if h.redirect {
		front = []table.Filter{step.ToHTTPS{KeepSlash: l.KeepSlash}}
	}
	front = append(front, h.guards...)
	switch {
	case h.redirectTo != "":
		to := step.Template{"", "scheme", "://" + h.redirectTo, "request_uri", ""}
		l.add(matchHost(h.name), rankRedirect+l.rank, []table.Filter{&step.Return{Status: 308, Text: to}})
		return
	case l.Passthrough && l.closed.Reason == "":
		l.lowerPassthrough(h)
		return
	}

	covered := h.name == ""
	for _, p := range h.paths {
		m, priority := matchPlain(h.name, p), l.rank
		switch {
		case p.kind == unmatched:
			priority = rankDefault + priority
		case h.isPattern(p) && p.compiled().err != nil:
			m = matchStart(h.name, p.compiled().start)
		case h.isPattern(p) && p.text == "/":
			m = matchHost(h.name)
		case h.isPattern(p):
			m, priority = l.api.matchPattern(h.name, p.text, p.compiled().start, p.compiled().Regexp)
			priority += l.rank
		}
		covered = covered || m.Path == "" && m.PathKind == table.PathSegments
		if l.closed.Reason != "" {
			l.add(m, priority, []table.Filter{&respond.Closed{Why: l.closed.Message}})
			continue
		}
		rule := table.Rule{Serves: anyPort, Match: m, Priority: priority, Filters: l.filtersFor(h, p, front)}
		l.lowerPath(h, p, rule)
		if !h.isPattern(p) && m.PathKind == table.PathByCondition && p.text != strings.ToLower(p.text) {
			// The proxy knows the lower-case spelling only of an indexed path. Without this
			// rule, the login of a shorter path would cover this one too.
			rule.Match, rule.Priority = matchHost(h.name), rankDefault+priority
			rule.Path = p.text
			l.lowerPath(h, p, rule)
		}
		if p.kind == byString && m.PathKind == table.PathSegments && m.Path != "" {
			bare := strings.TrimSuffix(p.text, "/")
			to := step.Template{"", "scheme", "://", "http_host", "", "uri", "/", "is_args", "", "args", ""}
			l.add(matchBy(h.name, bare, table.Condition{Value: bare}), rankRedirect+priority, front, []table.Filter{&step.Return{Status: 301, Text: to}})
			l.warn(verdict.Quirk, "spec.rules", "has the path %.100s, to which the same without the slash is redirected", p.text)
		}
	}
	if !covered && (h.near.elder == l.ingress || h.near.elderWanting) {
		l.route.Rules = append(l.route.Rules, notFoundOn(h.name))
	}
	if l.AppRoot != nil {
		l.add(matchExact(h.name, "/"), rankSnippet+l.rank, front, []table.Filter{&step.Return{Status: 302, Text: l.AppRoot}})
	}
	for i := range l.Locations {
		m, priority := l.api.matchLocation(h.name, &l.Locations[i], i)
		l.add(m, rankSnippet+priority+l.rank, h.guards, l.Locations[i].Filters)
	}
}

func (l *lowering) lowerPassthrough(h *held) {
	to := h.paths[max(0, slices.IndexFunc(h.paths, func(p *path) bool { return p.text == "/" }))]
	l.route.Rules = append(l.route.Rules,
		table.Rule{
			Serves: table.Relay, Match: table.Match{Host: h.name}, Priority: l.rank, Filters: l.admit,
			Targets: targetOf(l.backend(backendKey{main: to.service, relayed: true})), TunnelTimeout: max(l.Timeout, relayTimeout),
		},
		table.Rule{Serves: table.Clear | table.ClearAgain, Match: matchHost(h.name), Priority: l.rank, Filters: []table.Filter{step.ToHTTPS{KeepSlash: l.KeepSlash}}})
}

func baseChain(maxBody bodylimit.Limit, secured bool) []table.Filter {
	return slices.Concat([]table.Filter{step.Defaults{MaxBody: maxBody, HSTS: secured}}, forwarded.ByTrust.Filters(), []table.Filter{step.Origin{}})
}

// The filters that most Ingresses have, and nothing else, without and with TLS.
var (
	plainChain   = slices.Clip(baseChain(nginx.Plain.MaxBody, false))
	securedChain = slices.Clip(slices.Concat([]table.Filter{step.ToHTTPS{}}, baseChain(nginx.Plain.MaxBody, true)))
)

func (l *lowering) filtersFor(h *held, p *path, front []table.Filter) []table.Filter {
	if l.Options == nginx.Plain && l.own == nil && h.guards == nil && !p.isChallenge() {
		if h.secured {
			return securedChain
		}
		return plainChain
	}
	base := baseChain(l.MaxBody, h.secured)
	if p.isChallenge() {
		return slices.Concat(base, l.admit)
	}
	all := slices.Concat(front, base, l.admit, l.Answers, l.logins, l.edits)
	if l.rewrites(p) {
		all = append(all, &step.Rewrite{Pattern: p.compiled().Regexp, Target: *l.Rewrite})
	}
	if l.Cookie != nil {
		scope := strings.TrimRight(p.text, "/")
		if h.isPattern(p) || !cookiePath.MatchString(scope) {
			scope = "/"
		}
		all = append(all, l.Cookie.For(scope, h.redirect))
	}
	return all
}

var cookiePath = regexp.MustCompile(`^/[!-:<-~]*$`)
