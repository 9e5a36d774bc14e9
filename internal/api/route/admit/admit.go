// Package admit holds the rules that decide whether a Route is served, in the
// stock router's order and with its reasons:
//
//  1. A [shard.Shard] selects the routes that this router looks at.
//  2. [Options.Host] gives the effective host.
//  3. [Options.Screen] applies the domain lists and the wildcard policy.
//  4. A [claim.Ledger] checks the host's syntax, and settles who owns it.
//  5. [Options.CheckTLS] and package certs examine spec.tls.
//
// Every outcome is a function of the current routes alone, never of the order
// in which they arrived, so replicas agree.
package admit

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// The stock router's reasons.
const (
	RouteNotAdmitted                    verdict.Reason = "RouteNotAdmitted"
	NoHostValue                         verdict.Reason = "NoHostValue"
	ExternalCertificateValidationFailed verdict.Reason = "ExternalCertificateValidationFailed"
	ExternalCertificateGetFailed        verdict.Reason = "ExternalCertificateGetFailed"
	ExtendedValidationFailed            verdict.Reason = "ExtendedValidationFailed"
)

// Options are the settings of admission. The zero value gives the stock
// router's defaults.
type Options struct {
	Shard shard.Shard

	// Domain completes spec.subdomain.
	Domain string
	// HostTemplate, with ${name} and ${namespace}, gives a host to the routes
	// that have none, to those in OverrideDomains, or with OverrideHostname to all.
	HostTemplate     string
	OverrideHostname bool
	OverrideDomains  []string

	AllowedDomains, DeniedDomains []string
	AllowWildcards                bool
	// ShareHosts lets namespaces claim different paths of one host.
	ShareHosts bool

	SkipExtendedValidation     bool
	IgnoreExternalCertificates bool
}

// Selects reports whether a route is in the shard, as far as it says itself.
func (o *Options) Selects(r *routev1.Route) bool {
	return o.Shard.Selects(shard.Fields{Namespace: r.Namespace, Name: r.Name, Host: r.Spec.Host, Path: r.Spec.Path, Service: r.Spec.To.Name}, r.Labels)
}

// Host returns the host that a route is served under, which may be empty or
// malformed.
func (o *Options) Host(route *routev1.Route) string {
	host := route.Spec.Host
	if host == "" && route.Spec.Subdomain != "" && o.Domain != "" {
		host = route.Spec.Subdomain + "." + o.Domain
	}
	if o.HostTemplate == "" || host != "" && !o.OverrideHostname && !liesIn(host, o.OverrideDomains) {
		return host
	}
	known := true
	expanded := os.Expand(o.HostTemplate, func(variable string) string {
		switch variable {
		case "name":
			return route.Name
		case "namespace":
			return route.Namespace
		}
		known = false
		return ""
	})
	if !known {
		return host
	}
	return strings.Trim(expanded, `"'`)
}

// Screen applies the rules that need no other route. A route that it refuses
// claims nothing.
func (o *Options) Screen(host string, policy routev1.WildcardPolicyType) verdict.Refusal {
	switch policy = cmp.Or(policy, routev1.WildcardPolicyNone); {
	case host != "" && liesIn(host, o.DeniedDomains):
		return verdict.Refuse(RouteNotAdmitted, "host %q is in a domain that this router denies", host)
	case host != "" && len(o.AllowedDomains) > 0 && !liesIn(host, o.AllowedDomains):
		return verdict.Refuse(RouteNotAdmitted, "host %q is not in a domain that this router allows", host)
	case policy == routev1.WildcardPolicySubdomain && !o.AllowWildcards:
		return verdict.Refuse(RouteNotAdmitted, "this router does not allow wildcard routes")
	case policy != routev1.WildcardPolicySubdomain && policy != routev1.WildcardPolicyNone:
		return verdict.Refuse(RouteNotAdmitted, "spec.wildcardPolicy %q is neither None nor Subdomain", policy)
	case host == "":
		return verdict.Refuse(NoHostValue, "the route has no host: set spec.host or spec.subdomain")
	}
	return verdict.Refusal{}
}

func liesIn(host string, domains []string) bool {
	for _, domain := range domains {
		if rest, ok := strings.CutSuffix(host, domain); ok && (rest == "" || strings.HasSuffix(rest, ".")) {
			return true
		}
	}
	return false
}

// SecretName returns the Secret that holds a route's certificate, if any.
func (o *Options) SecretName(route *routev1.Route) string {
	if tls := route.Spec.TLS; tls != nil && tls.ExternalCertificate != nil && !o.IgnoreExternalCertificates {
		return tls.ExternalCertificate.Name
	}
	return ""
}

// CheckTLS reads the kind of route from spec.tls, and lists the fields that do
// not fit that kind. It does not look inside certificates. With extended
// validation off, only a termination that cannot be served is a fault.
func (o *Options) CheckTLS(route *routev1.Route) (termination table.Termination, insecure annotations.Insecure, faults []string) {
	tls := route.Spec.TLS
	if tls == nil {
		return table.Plain, annotations.InsecureNone, nil
	}
	forbid := func(field, value string) {
		if value != "" {
			faults = append(faults, fmt.Sprintf("spec.tls.%s: must be empty with %s termination", field, termination))
		}
	}
	switch tls.Termination {
	case routev1.TLSTerminationEdge:
		termination = table.Edge
		forbid("destinationCACertificate", tls.DestinationCACertificate)
	case routev1.TLSTerminationReencrypt:
		termination = table.Reencrypt
	case routev1.TLSTerminationPassthrough:
		termination = table.Passthrough
		forbid("certificate", tls.Certificate)
		forbid("key", tls.Key)
		forbid("caCertificate", tls.CACertificate)
		forbid("destinationCACertificate", tls.DestinationCACertificate)
		forbid("externalCertificate", o.SecretName(route))
	default:
		return table.Edge, annotations.InsecureNone,
			[]string{fmt.Sprintf("spec.tls.termination: %q is not edge, reencrypt or passthrough", tls.Termination)}
	}

	switch policy := tls.InsecureEdgeTerminationPolicy; {
	case policy == "" || policy == routev1.InsecureEdgeTerminationPolicyNone:
	case policy == routev1.InsecureEdgeTerminationPolicyRedirect:
		insecure = annotations.InsecureRedirect
	case termination == table.Passthrough:
		faults = append(faults, fmt.Sprintf("spec.tls.insecureEdgeTerminationPolicy: %q is not None or Redirect", policy))
	case policy == routev1.InsecureEdgeTerminationPolicyAllow:
		insecure = annotations.InsecureAllow
	default:
		faults = append(faults, fmt.Sprintf("spec.tls.insecureEdgeTerminationPolicy: %q is not None, Allow or Redirect", policy))
	}
	if o.SkipExtendedValidation {
		faults = nil
	}
	return termination, insecure, faults
}
