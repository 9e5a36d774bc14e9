package route

import (
	"fmt"
	"slices"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// tlsSpec is what spec.tls holds beyond the kind of route.
type tlsSpec struct {
	// faults are those outside its certificates.
	faults []string
	// issuers complete an external certificate. Without one, chain is the route's own.
	issuers                string
	chain                  *table.Certificate
	authority              *table.Authority
	chainErr, authorityErr error
	unverified, acme       bool
}

func (s *spec) readTLS(route *routev1.Route) {
	in, t, v, strict := route.Spec.TLS, s.tls, s.verdict, !s.api.Admission.SkipExtendedValidation
	if !v.Termination.IsHTTP() {
		return
	}
	if v.Secret = s.api.Admission.SecretName(route); v.Secret != "" {
		t.issuers = in.CACertificate
	} else {
		t.chain, t.chainErr = compile.Chain(certs.Input{Certificate: in.Certificate, Key: in.Key, CACertificate: in.CACertificate}, strict)
	}
	if v.Termination == table.Reencrypt {
		t.authority, t.authorityErr = compile.Authority("spec.tls.destinationCACertificate", in.DestinationCACertificate, strict)
	}
	sound := t.chain != nil && t.chainErr == nil
	if sound {
		warnOfLostBlock(v, "spec.tls.certificate", in.Certificate)
	}
	if sound || v.Secret != "" {
		warnOfLostBlock(v, "spec.tls.caCertificate", in.CACertificate)
	}
	if t.authority != nil && t.authorityErr == nil {
		warnOfLostBlock(v, "spec.tls.destinationCACertificate", in.DestinationCACertificate)
	}
	if v.Secret == "" && in.Certificate == "" && in.Key != "" {
		s.warn(verdict.NoEffect, "spec.tls.key", "has no effect without spec.tls.certificate; the default certificate is served")
	}
	if v.Secret == "" && in.Certificate == "" && in.ExternalCertificate != nil && in.ExternalCertificate.Name != "" {
		s.warn(verdict.NoEffect, "spec.tls.externalCertificate", "has no effect, as this router does not read Secrets; the default certificate is served")
	}
}

// warnOfLostBlock warns of PEM text that is served without one of its blocks.
func warnOfLostBlock(v *compile.Verdict, field, text string) {
	if err := certs.CheckPEM(text); err != nil {
		v.Warnings = append(slices.Clip(v.Warnings), verdict.Warning{Kind: verdict.BadValue, Field: field, Message: "is not used in full: " + err.Error()})
	}
}

func checkSecret(s compile.Secret, name string) verdict.Refusal {
	const invalid = admit.ExternalCertificateValidationFailed
	switch {
	case !s.Exists:
		return verdict.Refuse(invalid, "spec.tls.externalCertificate: Secret %q does not exist", name)
	case apierrors.IsForbidden(s.Err):
		return verdict.Refuse(invalid, "spec.tls.externalCertificate: the router may not read Secret %q; grant its service account get, list and watch on it", name)
	case s.Err != nil:
		return verdict.Refuse(admit.ExternalCertificateGetFailed, "spec.tls.externalCertificate: reading Secret %q: %v", name, s.Err)
	case s.Type != corev1.SecretTypeTLS:
		return verdict.Refuse(invalid, "spec.tls.externalCertificate: Secret %q has the type %q, not %s", name, s.Type, corev1.SecretTypeTLS)
	}
	return verdict.Refusal{}
}

// judgeTLS returns the certificate that a route is served with, which is nil
// for the default one. It may add to the verdict's warnings.
func (s *spec) judgeTLS(refs *compile.Refs, v *compile.Verdict) (*table.Certificate, verdict.Refusal) {
	t, strict := s.tls, !s.api.Admission.SkipExtendedValidation
	chain, err, source := t.chain, t.chainErr, ""
	if v.Secret != "" {
		secret := refs.Secret(v.Secret)
		if refusal := checkSecret(secret, v.Secret); refusal.Reason != "" {
			return nil, refusal
		}
		source = fmt.Sprintf("from Secret %q, ", v.Secret)
		if chain, err = compile.Chain(certs.Input{Certificate: secret.Certificate, Key: secret.Key, CACertificate: t.issuers}, strict); err == nil {
			warnOfLostBlock(v, "spec.tls.externalCertificate", secret.Certificate)
		}
	}

	faults := slices.Clip(t.faults)
	fail := func(fault, consequence string) {
		if strict {
			faults = append(faults, fault)
			return
		}
		warning := verdict.Warning{Kind: verdict.BadValue, Field: "spec.tls", Message: "is faulty, so " + consequence + ": " + fault}
		v.Warnings = append(slices.Clip(v.Warnings), warning)
	}
	if err != nil {
		fail(source+err.Error(), "the default certificate is served")
	}
	if t.authorityErr != nil {
		fail(t.authorityErr.Error(), "no pod is trusted")
	}
	if len(faults) > 0 {
		return nil, verdict.Refusal{Reason: admit.ExtendedValidationFailed, Message: strings.Join(faults, "; ")}
	}
	return chain, verdict.Refusal{}
}

// trust says how the pods of a reencrypt route are verified. As in the stock
// router, a route's own CA vouches for any name.
func (t *tlsSpec) trust(name string) *table.Trust {
	switch {
	case t.authority != nil:
		return &table.Trust{Roots: table.RootsOwn, CA: t.authority}
	case t.unverified:
		return &table.Trust{Roots: table.RootsNone}
	}
	return &table.Trust{Roots: table.RootsDefault, Name: name}
}
