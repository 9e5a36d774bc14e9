// Package admit holds the rules that decide whether a Route is served, in the
// stock router's order and with its reasons:
//
//  1. A [Shard] selects the routes that this router looks at.
//  2. [Options.Host] gives the effective host.
//  3. [Options.Screen] applies the domain lists and the wildcard policy.
//  4. A [Ledger] checks the host's syntax, and settles who owns it.
//  5. [Options.CheckTLS] and package certs examine spec.tls.
//
// Every outcome is a function of the current routes alone, never of the order
// in which they arrived, so replicas agree.
package admit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
)

// Reason is why a route is not admitted. It goes into the route's status, where
// other software depends on it.
type Reason string

// The stock router's reasons.
const (
	RouteNotAdmitted                    Reason = "RouteNotAdmitted"
	NoHostValue                         Reason = "NoHostValue"
	InvalidHost                         Reason = "InvalidHost"
	HostAlreadyClaimed                  Reason = "HostAlreadyClaimed"
	ExternalCertificateValidationFailed Reason = "ExternalCertificateValidationFailed"
	ExternalCertificateGetFailed        Reason = "ExternalCertificateGetFailed"
	ExtendedValidationFailed            Reason = "ExtendedValidationFailed"
)

// Refusal says why a route is not admitted. The zero value refuses nothing.
// The route's owner reads Message, so it never names another namespace.
type Refusal struct {
	Reason  Reason
	Message string
}

// Refuse returns a refusal with a formatted message.
func Refuse(reason Reason, format string, args ...any) Refusal {
	return Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Options are the settings of admission. The zero value gives the stock
// router's defaults.
type Options struct {
	Shard Shard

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

// Validate reports settings that contradict each other.
func (o *Options) Validate() error {
	if o.HostTemplate == "" && (o.OverrideHostname || len(o.OverrideDomains) > 0) {
		return errors.New("ROUTER_OVERRIDE_HOSTNAME and ROUTER_OVERRIDE_DOMAINS need a host template: set ROUTER_SUBDOMAIN")
	}
	return nil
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
func (o *Options) Screen(host string, policy routev1.WildcardPolicyType) Refusal {
	switch policy = cmp.Or(policy, routev1.WildcardPolicyNone); {
	case host != "" && liesIn(host, o.DeniedDomains):
		return Refuse(RouteNotAdmitted, "host %q is in a domain that this router denies", host)
	case host != "" && len(o.AllowedDomains) > 0 && !liesIn(host, o.AllowedDomains):
		return Refuse(RouteNotAdmitted, "host %q is not in a domain that this router allows", host)
	case policy == routev1.WildcardPolicySubdomain && !o.AllowWildcards:
		return Refuse(RouteNotAdmitted, "this router does not allow wildcard routes")
	case policy != routev1.WildcardPolicySubdomain && policy != routev1.WildcardPolicyNone:
		return Refuse(RouteNotAdmitted, "spec.wildcardPolicy %q is neither None nor Subdomain", policy)
	case host == "":
		return Refuse(NoHostValue, "the route has no host: set spec.host or spec.subdomain")
	}
	return Refusal{}
}

func liesIn(host string, domains []string) bool {
	for _, domain := range domains {
		if rest, ok := strings.CutSuffix(host, domain); ok && (rest == "" || strings.HasSuffix(rest, ".")) {
			return true
		}
	}
	return false
}

// checkHost refuses what is not a DNS name in lower case (RFC 1123, 2.1).
func checkHost(host string) Refusal {
	if len(host) > 253 {
		return Refuse(InvalidHost, "spec.host has %d characters, and may have 253", len(host))
	}
	for label := range strings.SplitSeq(host, ".") {
		var fault string
		switch {
		case label == "" || len(label) > 63:
			fault = "each label must have 1 to 63 characters"
		case strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "":
			fault = "a label may hold only lower-case letters, digits and -"
		case label[0] == '-' || label[len(label)-1] == '-':
			fault = "a label must start and end with a letter or a digit"
		default:
			continue
		}
		return Refuse(InvalidHost, "spec.host %q is not a DNS name: %s", host, fault)
	}
	return Refusal{}
}
