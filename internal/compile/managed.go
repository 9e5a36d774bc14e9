package compile

import (
	"slices"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// ACMEAnnotation asks the router to obtain certificates for an object's hosts.
const ACMEAnnotation = "zonerouter.io/acme"

// Certifier has the certificates that the router obtains by itself.
type Certifier interface {
	// Certify returns a host's, or nil while there is none. It adds the host to
	// [Verdict.Managed], and what is amiss to the warnings.
	Certify(*Refs, *Verdict, table.Subject) *table.Certificate
}

// Obtains reports whether the router obtains certificates.
func (r *Refs) Obtains() bool { return r.compiler.cfg.Certifier != nil }

// Obtain asks for a certificate for a host that the route holds, and returns it once there is one.
func (r *Refs) Obtain(v *Verdict, subject table.Subject) *table.Certificate {
	if r.Obtains() {
		return r.compiler.cfg.Certifier.Certify(r, v, subject)
	}
	if w := (verdict.Warning{Kind: verdict.NoEffect, Field: ACMEAnnotation, Message: "has no effect, as this router runs without --acme"}); !slices.Contains(v.Warnings, w) {
		v.Warnings = append(slices.Clip(v.Warnings), w)
	}
	return nil
}
