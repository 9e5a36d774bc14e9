package audit

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/table"
)

// expiryNotice is how long before its end a certificate earns a warning.
const expiryNotice = 30 * 24 * time.Hour

// expiry judges the end of a certificate's life. The severity may be empty.
func (a *auditor) expiry(end time.Time) (severity, code, phrase string) {
	date := end.UTC().Format(time.DateOnly)
	switch left := end.Sub(a.Now); {
	case left < 0:
		return Error, "CertificateExpired", "expired on " + date
	case left < expiryNotice:
		return Warning, "CertificateExpiring", fmt.Sprintf("expires on %s, in under %d days", date, int(left.Hours()/24)+1)
	}
	return "", "", ""
}

// expiryFor gives no notice for a certificate that the router renews. A failure to has its own finding.
func (a *auditor) expiryFor(s subject, c *table.Certificate) (severity, code, phrase string) {
	if c.NotAfter.After(a.Now) && slices.ContainsFunc(s.Managed, func(m table.Subject) bool { return table.Covers(c, m.Host) }) {
		return "", "", ""
	}
	return a.expiry(c.NotAfter)
}

func (a *auditor) checkDefaultCertificate() {
	if a.DefaultCertificate == nil {
		return
	}
	if severity, code, phrase := a.expiry(a.DefaultCertificate.NotAfter); severity != "" {
		a.report.Findings = append(a.report.Findings, Finding{Severity: severity, Code: code, Message: "the default certificate " + phrase})
	}
}

func (a *auditor) checkCertificates(s subject) {
	if s.Termination != table.Edge && s.Termination != table.Reencrypt {
		return
	}
	field := "spec.tls.certificate"
	if s.Secret != "" {
		field = "spec.tls.externalCertificate"
	}
	switch own := s.served.Certificate(); {
	case own != nil:
		if severity, code, phrase := a.expiryFor(s, own); severity != "" {
			a.find(s, severity, code, field, "its certificate %s", phrase)
		}
		if !covers(own, s.served) {
			a.find(s, Warning, "CertificateMismatch", field, "its certificate does not cover %s, only %.200s", servedName(s.served), strings.Join(own.Names, ", "))
		}
	case len(s.Managed) == 0 && a.DefaultCertificate != nil && !a.certified[servedName(s.served)] && !a.certified[table.WildcardOver(s.Host)] && !covers(a.DefaultCertificate, s.served):
		a.find(s, Warning, "CertificateMismatch", "spec.tls", "it has no certificate, and the default one does not cover %s", servedName(s.served))
	}
	unverified, _ := grammar.Bool(s.object.Annotations["zonerouter.io/insecure-skip-verify"]) // A bad value is false, and has its own finding.
	if a.NoDestinationCA && !s.Direct && s.Termination == table.Reencrypt && s.object.Spec.TLS.DestinationCACertificate == "" && !unverified {
		a.find(s, Warning, "PodsNotVerifiable", "spec.tls", "its pods need a certificate for SERVICE.NAMESPACE.svc from one of the system's CAs, where the stock router verified nothing; set destinationCACertificate")
	}
	if end := lastExpiry(s.object.Spec.TLS.DestinationCACertificate); !end.IsZero() {
		if severity, code, phrase := a.expiry(end); severity != "" {
			a.find(s, severity, code, "spec.tls.destinationCACertificate", "its destination CA %s", phrase)
		}
	}
}

func servedName(r *table.Route) string { return r.Rules[0].Host }

func covers(c *table.Certificate, r *table.Route) bool {
	// No certificate can cover names of any depth.
	if r.Rules[0].AnyDepth || table.Covers(c, servedName(r)) {
		return true
	}
	// Names leaves out IP addresses.
	leaf, err := x509.ParseCertificate(c.TLS.Certificate[0])
	return err == nil && leaf.VerifyHostname(servedName(r)) == nil
}

// lastExpiry returns when no certificate of a bundle is valid any longer.
func lastExpiry(bundle string) (end time.Time) {
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && c.NotAfter.After(end) {
			end = c.NotAfter
		}
	}
	return end
}
