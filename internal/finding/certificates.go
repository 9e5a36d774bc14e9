package finding

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/table"
)

// expiryNotice is how long before its end a certificate earns a warning.
const expiryNotice = 30 * 24 * time.Hour

const mismatch = "CertificateMismatch"

// Lifetime judges when a certificate is valid. The subject begins the message.
func (j *Judge) Lifetime(subject, field string, start, end time.Time) []Finding {
	date := func(t time.Time) string { return t.UTC().Format(time.DateOnly) }
	switch left := end.Sub(j.Now); {
	case left < 0:
		return []Finding{failure(Error, "CertificateExpired", field, "%s expired on %s", subject, date(end))}
	case j.Now.Before(start):
		return []Finding{failure(Error, "CertificateNotYetValid", field, "%s is not valid before %s UTC", subject, start.UTC().Format(time.DateTime))}
	case left < expiryNotice:
		message := fmt.Sprintf("%s expires on %s, in under %d days", subject, date(end), int(left.Hours()/24)+1)
		return []Finding{{Severity: Warning, Code: "CertificateExpiring", Field: field, Message: message}}
	}
	return nil
}

// Certificate judges a certificate as a client of host would, but for its issuer.
// Without a host, any name will do.
func (j *Judge) Certificate(subject, field string, c *table.Certificate, host string) []Finding {
	all := j.Lifetime(subject, field, c.NotBefore, c.NotAfter)
	if host != "" && !covers(c, host) {
		all = append(all, failure(Warning, mismatch, field, "%s does not cover %s, only %.200s", subject, host, strings.Join(c.Names, ", ")))
	}
	return all
}

func covers(c *table.Certificate, host string) bool {
	if table.Covers(c, host) {
		return true
	}
	// Names leaves out IP addresses, and no name ends as one does.
	if last := host[len(host)-1]; (last < '0' || last > '9') && !strings.Contains(host, ":") {
		return false
	}
	leaf, err := x509.ParseCertificate(c.TLS.Certificate[0])
	return err == nil && leaf.VerifyHostname(host) == nil
}

func (j *Judge) appendCertificates(all []Finding, v *compile.Verdict, route *table.Route) []Finding {
	field := "spec.tls.certificate"
	if v.Secret != "" {
		field = "spec.tls.externalCertificate"
	} else if v.ID.Kind != "" {
		field = "spec.tls"
	}
	add := func(found ...Finding) {
		for _, f := range found {
			if !slices.Contains(all, f) {
				all = append(all, f)
			}
		}
	}
	for _, own := range route.Certificates {
		if host := own.Host; own.Certificate != nil {
			// No certificate can cover names of any depth.
			if host == table.AnyHost || slices.ContainsFunc(route.Rules, func(r table.Rule) bool { return r.Host == host && r.AnyDepth }) {
				host = ""
			}
			found := j.Certificate("its certificate", field, own.Certificate, host)
			// One that the router renews needs no notice. A failure to has its own finding.
			if slices.ContainsFunc(v.Managed, func(m table.Subject) bool { return table.Covers(own.Certificate, m.Host) }) {
				found = slices.DeleteFunc(found, func(f Finding) bool { return !f.Fails })
			}
			add(found...)
		}
	}
	for _, site := range route.Sites {
		add(ofSite(route, site)...)
	}
	if j.DefaultCertificate == nil || len(v.Managed) > 0 || v.Termination != table.Edge && v.Termination != table.Reencrypt {
		return all
	}
	for i := range route.Rules {
		switch r := &route.Rules[i]; {
		case r.Serves&table.Secure == 0 || r.Scope != "" || r.AnyDepth || j.Certified(r.Host):
		case !covers(j.DefaultCertificate, r.Host):
			add(failure(Warning, mismatch, "spec.tls", "it has no certificate, and the default one does not cover %s", r.Host))
		default:
			if found := j.Certificate("the default certificate, which serves it,", "spec.tls", j.DefaultCertificate, ""); found != nil && found[0].Fails {
				add(found...)
			}
		}
	}
	return all
}

// ofSite finds a Gateway's listener whose certificates are for none of its hosts.
func ofSite(route *table.Route, site table.Site) []Finding {
	var names []string
	covered := site.Host == table.AnyHost
	for _, c := range route.Certificates {
		if c.Scope == site.Inner {
			names, covered = append(names, c.Names...), covered || table.Covers(c.Certificate, site.Host)
		}
	}
	if parent, wild := strings.CutPrefix(site.Host, "*"); wild {
		covered = covered || slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, parent) })
	}
	if names == nil || covered {
		return nil
	}
	return []Finding{failure(Warning, mismatch, "spec.listeners", "its listener for %s has a certificate only for %.200s", site.Host, strings.Join(names, ", "))}
}
