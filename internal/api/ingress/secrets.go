package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/api/ingress/step"
	"github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/canary"
	"github.com/zonerouter/zonerouter/internal/filter/mirror"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// use hands the data of a Secret or a ConfigMap to a reader, and names it in any error.
func use[T any](s compile.Secret, kind, name string, read func(map[string][]byte) (T, error)) (value T, err error) {
	switch {
	case !s.Exists:
		return value, fmt.Errorf("there is no %s %q", kind, name)
	case apierrors.IsForbidden(s.Err):
		return value, fmt.Errorf("the router may not read %s %q", kind, name)
	case s.Err != nil:
		return value, fmt.Errorf("reading %s %q: %w", kind, name, s.Err)
	}
	if value, err = read(s.Data); err != nil {
		err = fmt.Errorf("%s %q: %w", kind, name, err)
	}
	return value, err
}

// chains are the filters that all paths of an Ingress share, once its Secrets are read.
type chains struct {
	admit, logins, edits []table.Filter
	// split is the router's own kind of canary.
	split *canary.Split
	// podTrust has what proxy-ssl-secret gives: a CA, and a certificate to show.
	podTrust table.Trust
}

func (l *lowering) buildChains() {
	namespace := l.id.Namespace
	l.admit, l.edits = slices.Clip(l.Admit), slices.Clip(l.Edits)
	if b := l.Basic; b != nil && b.Secret != "" {
		login, err := use(l.refs.SecretIn(namespace, b.Secret), "Secret", b.Secret, b.Login)
		l.addLogin("auth-secret", login, err, "x-forwarded-user")
	}
	if f := l.Forward; f != nil {
		check, err := &f.Check, error(nil)
		if f.Headers != "" {
			check, err = use(l.refs.ConfigMap(namespace, f.Headers), "ConfigMap", f.Headers, f.WithHeaders)
		}
		l.addLogin("auth-proxy-set-headers", check, err, f.Copy...)
	}
	if l.Headers != "" {
		if set, err := use(l.refs.ConfigMap(namespace, l.Headers), "ConfigMap", l.Headers, nginx.CustomHeaders); err != nil {
			l.close(nginx.BrokenGuard, nginx.Prefix+"custom-headers", err)
		} else {
			l.edits = append(l.edits, set)
		}
	}
	if ref := l.PodTLS.Secret; ref.Name != "" {
		var err error
		if l.podTrust, err = use(l.refs.SecretIn(ref.Namespace, ref.Name), "Secret", ref.Name, l.readPodTrust); err != nil {
			l.close(nginx.BrokenGuard, nginx.Prefix+"proxy-ssl-secret", err)
		}
	}
	if m := l.Mirror; m != nil {
		to := servicePort{name: m.Service}
		to.port.Number = m.Port
		l.edits = append(l.edits, &mirror.To{Backend: l.backend(backendKey{main: to}), Name: m.Service, Share: 1})
	}
	if l.own != nil {
		l.addOwn()
	}
}

func (l *lowering) readPodTrust(data map[string][]byte) (trust table.Trust, err error) {
	if l.PodTLS.Verify {
		trust.CA, err = nginx.Authority(data)
	}
	switch {
	case err != nil || len(data[corev1.TLSPrivateKeyKey]) == 0:
	case l.PodTLS.Secret.Namespace == l.id.Namespace:
		trust.Client, err = readChain(data)
	default:
		l.warn(verdict.Differs, nginx.Prefix+"proxy-ssl-secret", "is of another namespace, so its key is not used: pods are shown no certificate")
	}
	return trust, err
}

func (l *lowering) addLogin(annotation string, login table.Filter, err error, vouched ...string) {
	if err != nil {
		l.close(nginx.BrokenGuard, nginx.Prefix+annotation, err)
		return
	}
	if l.Trusted != nil {
		login = &step.Unless{Clients: l.Trusted.Clients, Filter: login, Vouched: vouched}
	}
	l.logins = append(l.logins, login)
}

// addOwn adds the filters that a Route would have for the same annotations.
func (l *lowering) addOwn() {
	if list := l.own.Policy.Allowlist; list != nil {
		l.admit = append(l.admit, list)
	}
	if limits := l.own.Policy.RateLimits; limits != nil {
		l.admit = append(l.admit, limits)
	}
	tenant := route.Tenant{Refs: l.refs, Path: l.verdict.Path, Relayed: l.Passthrough, Backend: func(service, port string) int {
		to := servicePort{name: service}
		if n, err := strconv.ParseUint(port, 10, 16); err == nil {
			to.port.Number = int32(n)
		} else {
			to.port.Name = port
		}
		return l.backend(backendKey{main: to, secure: l.Protocol == nginx.HTTPS})
	}}
	filters, warnings := tenant.Filters(l.own.rules, l.own.faults)
	l.verdict.Warnings = append(l.verdict.Warnings, warnings...)
	for _, f := range filters {
		switch split, isSplit := f.(*canary.Split); {
		case isSplit:
			l.split = split
		case filter.PhaseOf(f) == filter.Admit:
			l.admit = append(l.admit, f)
		case filter.PhaseOf(f) == filter.Login:
			l.logins = append(l.logins, f)
		default:
			l.edits = append(l.edits, f)
		}
	}
}

// secure gives a host its certificate, its redirect, and the guards of its site.
func (l *lowering) secure(h *held) {
	entry := table.HostCertificate{Host: h.name, Priority: l.rank}
	if h.name != "" && !l.Passthrough {
		if l.wantsACME() {
			entry.Certificate = l.refs.Obtain(l.verdict, table.Subject{Host: h.name})
		}
		if entry.Certificate == nil {
			entry.Certificate = l.certificateFor(h.name)
		}
	}
	h.secured = h.wide.secured || entry.Certificate != nil
	h.redirect = l.ForceSSLRedirect || l.SSLRedirect && h.secured
	// A solver of challenges must not be closed by the site's faults.
	if slices.ContainsFunc(h.paths, func(p *path) bool { return !p.isChallenge() }) {
		// ingress-nginx heeds only the oldest of each, which would drop a guard of a younger Ingress.
		for _, owner := range slices.Compact([]*ingress{h.wide.client, l.ingress}) {
			if owner != nil && owner.Client != nil {
				entry.AskClient = l.requireClient(h, owner)
			}
		}
		for _, owner := range slices.Compact([]*ingress{h.wide.snippet, h.near.snippet, l.ingress}) {
			if owner == nil {
				continue
			}
			for _, f := range owner.HostFilters {
				// Another namespace may guard a shared host, but not answer for it or edit it.
				if owner.id.Namespace == l.id.Namespace || refuses(f) {
					h.guards = append(h.guards, f)
				}
			}
		}
	}
	if entry.Certificate != nil || entry.AskClient {
		l.route.Certificates = append(l.route.Certificates, entry)
	}
}

func (in *ingress) wantsACME() bool { return in.own != nil && in.own.ACME != nil && *in.own.ACME }

// requireClient adds the check of client certificates that an Ingress asks for, and reports whether it could.
func (l *lowering) requireClient(h *held, owner *ingress) bool {
	c := owner.Client
	check, err := use(l.refs.SecretIn(c.Secret.Namespace, c.Secret.Name), "Secret", c.Secret.Name, c.Check)
	if h.name == "" {
		err = errors.New("a handshake asks for a certificate only for a host")
	}
	if err != nil && owner != l.ingress {
		err = errors.New("another Ingress of the host has it, and it is faulty there")
	}
	if err != nil {
		l.close(nginx.BrokenGuard, nginx.Prefix+"auth-tls-secret", err)
		return false
	}
	if check.Redirected = h.redirect; owner.id.Namespace != l.id.Namespace {
		check.ErrorPage = nil
	}
	h.guards = append(h.guards, &check)
	return true
}

// refuses reports whether a filter of a snippet keeps clients out.
func refuses(f table.Filter) bool {
	answer, answers := f.(*step.Return)
	return filter.PhaseOf(f) == filter.Admit || answers && answer.Status >= 400
}

func readChain(data map[string][]byte) (*table.Certificate, error) {
	chain, err := compile.Chain(certs.Input{Certificate: string(data[corev1.TLSCertKey]), Key: string(data[corev1.TLSPrivateKeyKey])}, false)
	if chain == nil && err == nil {
		err = errors.New("it has no tls.crt and tls.key")
	}
	return chain, err
}

// certificateFor prefers an entry that names the host to one whose certificate
// merely covers it. Without either, the router's default is served.
func (l *lowering) certificateFor(host string) (best *table.Certificate) {
	for i, t := range l.tls {
		named := slices.Contains(t.Hosts, host)
		if t.SecretName == "" || !named && best != nil {
			continue
		}
		field := "spec.tls[" + strconv.Itoa(i) + "].secretName"
		switch chain, err := use(l.refs.SecretIn(l.id.Namespace, t.SecretName), "Secret", t.SecretName, readChain); {
		case err != nil:
			l.warn(NoCertificate, field, "is of no use, so the default certificate is served: %v", err)
		case table.Covers(chain, host) && named:
			return chain
		case table.Covers(chain, host):
			best = chain
		case named:
			l.warn(NoCertificate, field, "has a certificate that is not for %s", host)
			best = cmp.Or(best, chain)
		}
	}
	return best
}

// The kinds of warning that are this API's own.
const (
	NoCertificate  verdict.Kind = "NoCertificate"
	ServiceMissing verdict.Kind = "ServiceMissing"
	PortMissing    verdict.Kind = "PortMissing"
)
