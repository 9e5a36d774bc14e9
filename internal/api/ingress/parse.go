package ingress

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile/claim"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// maxPaths limits the paths of one Ingress, counted on each host and alias.
const maxPaths = 5000

// ingress is one version of an Ingress: all that follows from the object alone.
type ingress struct {
	api        *API
	id         table.ID
	uid, class string
	origin     object.Origin
	// created is in Unix seconds.
	generation, created int64
	ours                bool

	*nginx.Options
	// own is nil without the annotations that Routes have too.
	own      *ownAnnotations
	hosts    []host
	tls      []networkingv1.IngressTLS
	refusal  verdict.Refusal
	warnings []verdict.Warning
}

type ownAnnotations struct {
	annotations.Settings
	rules  *everyday.Rules
	faults []everyday.Fault
}

type host struct {
	// name is empty for the rules without a host.
	name string
	// redirectTo is set on the other name of from-to-www-redirect.
	redirectTo string
	paths      []path
}

type pathKind uint8

const (
	bySegments pathKind = iota
	exact
	byString
	// unmatched is the default backend.
	unmatched
)

type path struct {
	text    string
	kind    pathKind
	service servicePort
	// pattern is the text as a regular expression, once that has been needed.
	pattern *pattern
}

// servicePort has no name where the backend is not a Service.
type servicePort struct {
	name string
	port networkingv1.ServiceBackendPort
}

func serviceOf(b *networkingv1.IngressBackend) servicePort {
	if b.Service == nil {
		return servicePort{}
	}
	return servicePort{b.Service.Name, b.Service.Port}
}

// key is the same for paths that match alike. That of a prefix is what a Route would claim.
func (p *path) key() string {
	switch {
	case p.kind == unmatched:
		return " (the default backend)"
	case p.kind == exact:
		return p.text + " (exactly)"
	case p.kind == byString && p.text != "/":
		return p.text + "*"
	}
	return strings.TrimRight(p.text, "/")
}

// isChallenge reports whether an ACME server must reach the path without a login or a redirect.
func (p *path) isChallenge() bool {
	const root = "/.well-known/acme-challenge"
	return p.text == root || strings.HasPrefix(p.text, root+"/")
}

func (a *API) parse(id table.ID, e *object.Event) *ingress {
	o := e.Object.(*networkingv1.Ingress)
	in := &ingress{
		api: a, id: id, uid: string(o.UID), origin: e.Origin, generation: o.Generation, created: object.Created(o), tls: o.Spec.TLS,
		class: cmp.Or(o.Annotations[classAnnotation], ptr.Deref(o.Spec.IngressClassName, "")), Options: nginx.Parse(id.Namespace, a.cfg.Annotations.Under(o.Annotations)),
	}
	in.readOwn(o.Annotations)
	in.readRules(&o.Spec)
	in.addAliases()
	count := 0
	for _, h := range in.hosts {
		count += len(h.paths)
	}
	if count > maxPaths {
		in.hosts, in.refusal = nil, verdict.Refuse(TooManyPaths, "it has %d paths on all its hosts, and may have %d", count, maxPaths)
	}
	return in
}

func (in *ingress) host(name string) *host {
	for i := range slices.Backward(in.hosts) {
		if in.hosts[i].name == name {
			return &in.hosts[i]
		}
	}
	in.hosts = append(in.hosts, host{name: name})
	return &in.hosts[len(in.hosts)-1]
}

func (in *ingress) readRules(spec *networkingv1.IngressSpec) {
	seen := map[[2]string]bool{}
	for i, rule := range spec.Rules {
		if len(in.hosts) > maxPaths {
			break
		}
		h := in.host(rule.Host)
		for j, given := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			p := path{text: cmp.Or(given.Path, "/"), kind: byString, service: serviceOf(&given.Backend)}
			switch ptr.Deref(given.PathType, "") {
			case networkingv1.PathTypePrefix:
				p.kind = bySegments
			case networkingv1.PathTypeExact:
				p.kind = exact
			}
			if key := [2]string{h.name, p.key()}; !seen[key] {
				h.paths, seen[key] = append(h.paths, p), true
			} else {
				in.warnings = warn(in.warnings, verdict.NoEffect, fmt.Sprintf("spec.rules[%d].http.paths[%d]", i, j), "has no effect: it repeats an earlier path")
			}
		}
	}
	if spec.DefaultBackend == nil {
		return
	}
	if len(in.hosts) == 0 {
		in.host("")
	} else {
		in.warnings = warn(in.warnings, verdict.Quirk, "spec.defaultBackend", "serves only the hosts of this Ingress's rules")
	}
	for i := range in.hosts {
		in.hosts[i].paths = append(in.hosts[i].paths, path{text: "/", kind: unmatched, service: serviceOf(spec.DefaultBackend)})
	}
}

// addAliases gives each alias the paths of the first host.
func (in *ingress) addAliases() {
	if len(in.hosts) == 0 || in.Canary != nil {
		return
	}
	given := in.hosts
	for _, alias := range in.Aliases {
		if h := in.host(alias); h.paths == nil {
			h.paths = given[0].paths
		}
	}
	for _, h := range given {
		if !in.RedirectWWW || h.name == "" || h.name[0] == '*' {
			continue
		}
		name, had := strings.CutPrefix(h.name, "www.")
		if !had {
			name = "www." + name
		}
		if other := in.host(name); other.paths == nil {
			other.redirectTo, other.paths = h.name, []path{{text: "/", kind: unmatched}}
		}
	}
}

// readOwn reads the router's annotations, and those of a Route that guard or balance.
func (in *ingress) readOwn(all map[string]string) {
	const haproxy = "haproxy.router.openshift.io/"
	var given map[string]string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		short, ofRoutes := strings.CutPrefix(name, haproxy)
		switch {
		case strings.HasPrefix(name, "zonerouter.io/") || ofRoutes && (strings.HasPrefix(short, "ip_") || strings.HasPrefix(short, "rate-limit") || short == "balance"):
			if given == nil {
				given = map[string]string{}
			}
			given[name] = all[name]
		case ofRoutes || strings.HasPrefix(name, "route.openshift.io/") || strings.HasPrefix(name, "router.openshift.io/"):
			in.warnings = warn(in.warnings, verdict.Foreign, name, "has no effect on an Ingress that is served without a Route")
		}
	}
	rules, faults := everyday.FromAnnotations(all)
	if given == nil && faults == nil {
		return
	}
	traits := annotations.Traits{ID: in.id, Termination: table.Edge, Insecure: annotations.InsecureAllow, Algorithm: cmp.Or(in.Algorithm, new(table.RoundRobin))}
	in.own = &ownAnnotations{annotations.Parse(given, traits, &in.api.cfg.Defaults), rules, faults}
	in.warnings = append(in.warnings, in.own.Warnings...)
}

// maxWarnings bounds what the paths of one Ingress can cause.
const maxWarnings = 128

func warn(to []verdict.Warning, kind verdict.Kind, field, format string, args ...any) []verdict.Warning {
	w := verdict.Warning{Kind: kind, Field: field, Message: fmt.Sprintf(format, args...)}
	if len(to) >= maxWarnings || slices.Contains(to, w) {
		return to
	}
	return append(to, w)
}

// screen applies the router's lists of domains.
func (in *ingress) screen(name string) verdict.Refusal {
	o := &in.api.cfg.Admission
	switch {
	case name != "":
		return o.Screen(strings.Replace(name, "*", "wildcard", 1), "")
	case len(o.AllowedDomains)+len(o.DeniedDomains) > 0:
		return verdict.Refuse(admit.RouteNotAdmitted, "a rule without a host would take any domain, and this router serves only some")
	}
	return verdict.Refusal{}
}

// isClaimed reports whether the paths of a host are in the ledger. Nobody owns the
// rules without a host, and a canary joins what its namespace has.
func (in *ingress) isClaimed(h *host) bool {
	return h.name != "" && in.Canary == nil && in.screen(h.name).Reason == ""
}

// claims has one for each path of each host that is claimed, in order.
func (in *ingress) claims() (all []claim.Terms) {
	for i := range in.hosts {
		h := &in.hosts[i]
		if !in.isClaimed(h) {
			continue
		}
		for _, p := range h.paths {
			terms := claim.Terms{ID: in.id, Created: in.created, UID: in.uid, Host: h.name, Path: p.key(), Termination: table.Edge}
			if parent, wild := strings.CutPrefix(h.name, "*."); wild {
				terms.Host, terms.Wildcard = "wildcard."+parent, true
			}
			if p.isChallenge() || in.Passthrough && len(all) > 0 && all[len(all)-1].Host == terms.Host {
				terms.Termination = table.Plain
			} else if in.Passthrough {
				terms.Termination = table.Passthrough
			}
			all = append(all, terms)
		}
	}
	return all
}

// priority is greater for an older Ingress, and less than that of any Route.
func (in *ingress) priority() string {
	key := []byte(in.id.Namespace + "/" + in.id.Name + " ")
	for i := range key {
		key[i] = '~' + ' ' - key[i]
	}
	return fmt.Sprintf("/%016x%s", math.MaxInt64-max(in.created, 0), key)
}

func older(a, b *ingress) bool {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.id.Namespace, b.id.Namespace), cmp.Compare(a.id.Name, b.id.Name)) < 0
}
