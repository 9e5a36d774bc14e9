package audit

import (
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/table"
)

// checkPodTrust judges how a re-encrypt Route verifies its pods.
func (a *auditor) checkPodTrust(s subject) {
	if s.Termination != table.Reencrypt || s.Direct {
		return
	}
	unverified, _ := grammar.Bool(s.object.annotations["zonerouter.io/insecure-skip-verify"]) // A bad value is false, and has its own finding.
	if a.NoDestinationCA && s.object.destinationCA == "" && !unverified {
		a.find(s, Warning, "PodsNotVerifiable", "spec.tls", "its pods need a certificate for SERVICE.NAMESPACE.svc from one of the system's CAs, where the stock router verified nothing; set destinationCACertificate")
	}
	if end := lastExpiry(s.object.destinationCA); !end.IsZero() {
		a.add(s, a.judge.Lifetime("its destination CA", "spec.tls.destinationCACertificate", time.Time{}, end)...)
	}
}

func servedName(r *table.Route) string { return r.Rules[0].Host }

// lastExpiry returns when no certificate of a bundle is valid any longer.
func lastExpiry(bundle string) (end time.Time) {
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && c.NotAfter.After(end) {
			end = c.NotAfter
		}
	}
	return end
}
