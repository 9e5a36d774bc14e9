package compile

import (
	"math"
	"slices"
	"strings"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// spec is one version of a Route, parsed: all that follows from the route
// alone, without a look at any other object.
type spec struct {
	origin  object.Origin
	direct  *object.Direct
	uid     string
	created int64
	// wildcard is what the route asks for, and route has what it can get.
	wildcard bool
	// screened is a refusal that comes before ownership, and so claims nothing.
	screened admit.Refusal

	// route lacks its certificate, and backend its services.
	route      *table.Route
	backend    table.Backend
	zonePolicy *table.ZonePolicy
	targets    []target
	// port is spec.port.targetPort, or empty for every port.
	port     string
	warnings []annotations.Warning
	// tls is never nil.
	tls *tlsSpec
}

// tlsSpec is what spec.tls holds beyond the kind of route.
type tlsSpec struct {
	// faults are those outside its certificates.
	faults []string
	// secret names an external certificate, which issuers is to complete.
	// Without one, chain is the route's own. Either memo entry may be nil.
	secret, issuers string
	chain           *memoEntry[*table.Certificate]
	authority       *memoEntry[*table.Authority]
}

// noTLS is shared by the many routes that have nothing of the kind.
var noTLS = &tlsSpec{}

// target is a service that a route names.
type target struct {
	name   string
	weight int
}

// parse reads a Route. The result holds memo entries until it is released.
func (c *Compiler) parse(id table.ID, e *object.Event) *spec {
	options, in := &c.cfg.Admission, e.Route
	s := &spec{
		origin:   e.Origin,
		direct:   e.Direct,
		uid:      string(in.UID),
		created:  created(e),
		tls:      noTLS,
		wildcard: in.Spec.WildcardPolicy == routev1.WildcardPolicySubdomain,
		targets:  targetsOf(&in.Spec),
		route:    &table.Route{ID: id, Host: in.Spec.Host, Path: in.Spec.Path},
	}
	out := s.route
	if in.Spec.Port != nil {
		s.port = in.Spec.Port.TargetPort.String()
	}
	if in.Spec.TLS != nil {
		s.tls = &tlsSpec{}
		out.Termination, out.Insecure, s.tls.faults = options.CheckTLS(in)
	}

	switch {
	case s.direct == nil:
		out.Host = options.Host(in)
		s.screened = options.Screen(out.Host, in.Spec.WildcardPolicy)
	case s.direct.Listener != nil:
		out.Termination, out.Listener = table.TCP, s.direct.Listener
	}
	// A host of one label has no parent to be a wildcard under.
	out.Wildcard = s.wildcard && strings.Contains(out.Host, ".")

	s.readAnnotations(in, &c.cfg.Defaults)
	if tls := in.Spec.TLS; tls != nil && out.Termination.IsHTTP() {
		if s.tls.secret = options.SecretName(in); s.tls.secret != "" {
			s.tls.issuers = tls.CACertificate
		} else {
			s.tls.chain = c.holdChain(certs.Input{Certificate: tls.Certificate, Key: tls.Key, CACertificate: tls.CACertificate})
		}
		if out.Termination == table.Reencrypt {
			s.tls.authority = c.holdAuthority(tls.DestinationCACertificate)
		}
		if s.tls.chain.sound() {
			s.warnings = append(s.warnings, lostBlock("spec.tls.certificate", tls.Certificate)...)
		}
		if s.tls.chain.sound() || s.tls.secret != "" {
			s.warnings = append(s.warnings, lostBlock("spec.tls.caCertificate", tls.CACertificate)...)
		}
		if s.tls.authority.sound() {
			s.warnings = append(s.warnings, lostBlock("spec.tls.destinationCACertificate", tls.DestinationCACertificate)...)
		}
	}
	s.warnOfIdleFields(in)
	return s
}

// lostBlock warns of PEM text that is served without one of its blocks.
func lostBlock(field, text string) []annotations.Warning {
	err := certs.CheckPEM(text)
	if err == nil {
		return nil
	}
	return []annotations.Warning{{Kind: annotations.BadValue, Field: field, Message: "is not used in full: " + err.Error()}}
}

func (s *spec) terms() admit.Terms {
	r := s.route
	return admit.Terms{ID: r.ID, Created: s.created, UID: s.uid, Host: r.Host, Path: r.Path, Wildcard: r.Wildcard, Termination: r.Termination}
}

// created ranks a route by age. The operator's own routes come before every
// tenant's, and a manifest that has never been stored after every one that has.
func created(e *object.Event) int64 {
	switch {
	case e.Direct != nil:
		return math.MinInt64
	case e.Route.CreationTimestamp.IsZero():
		return math.MaxInt64
	}
	return e.Route.CreationTimestamp.Unix()
}

func targetsOf(spec *routev1.RouteSpec) []target {
	targets := make([]target, 0, 1+len(spec.AlternateBackends))
	for _, ref := range append([]routev1.RouteTargetReference{spec.To}, spec.AlternateBackends...) {
		t := target{name: ref.Name, weight: 1}
		if ref.Weight != nil {
			t.weight = min(max(int(*ref.Weight), 0), 256)
		}
		if i := slices.IndexFunc(targets, func(other target) bool { return other.name == t.name }); i >= 0 {
			targets[i] = t
		} else {
			targets = append(targets, t)
		}
	}
	return targets
}

func (s *spec) readAnnotations(in *routev1.Route, defaults *annotations.Defaults) {
	weighted := 0
	for _, t := range s.targets {
		weighted += min(t.weight, 1)
	}
	traits := annotations.Traits{Termination: s.route.Termination, Insecure: s.route.Insecure, Split: weighted > 1}
	settings := annotations.Parse(in, traits, defaults)
	s.route.Policy, s.backend, s.zonePolicy, s.warnings = settings.Policy, settings.Backend, settings.ZonePolicy, settings.Warnings
	if d := s.direct; d != nil {
		s.backend.SendProxy = d.SendProxy
		check := &s.backend.Check
		check.Port, check.Trust, check.Always = d.CheckPort, d.CheckTrust, d.CheckPort != 0 || d.CheckTrust != nil
	}
}

// warnOfIdleFields points out what the API accepts and no router acts on.
func (s *spec) warnOfIdleFields(in *routev1.Route) {
	warn := func(field, message string) {
		s.warnings = append(s.warnings, annotations.Warning{Kind: annotations.NoEffect, Field: field, Message: message})
	}
	if s.route.Termination == table.Passthrough && s.route.Path != "" {
		warn("spec.path", "keeps a passthrough route from being served: its paths are encrypted")
	}
	if s.wildcard && !s.route.Wildcard && s.route.Host != "" {
		warn("spec.wildcardPolicy", "has no effect on a host of one label")
	}
	if tls := in.Spec.TLS; tls != nil && s.route.Termination.IsHTTP() && s.tls.secret == "" && tls.Certificate == "" {
		if tls.Key != "" {
			warn("spec.tls.key", "has no effect without spec.tls.certificate; the default certificate is served")
		}
		if tls.ExternalCertificate != nil && tls.ExternalCertificate.Name != "" {
			warn("spec.tls.externalCertificate", "has no effect, as this router does not read Secrets; the default certificate is served")
		}
	}
}

// usesServices is false for a route whose endpoints the operator listed.
func (s *spec) usesServices() bool {
	return s.direct == nil || s.direct.Listener != nil && len(s.direct.Endpoints) == 0
}
