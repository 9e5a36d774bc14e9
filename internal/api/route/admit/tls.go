package admit

import (
	"fmt"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/table"
)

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
