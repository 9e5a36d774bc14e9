package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/table"
)

// siteKey has no namespace for the site of all of them, which exists only where
// namespaces may share a host.
type siteKey struct{ host, namespace string }

// site is the Ingresses that are served on one host, and what they mean for each other.
type site struct {
	key     siteKey
	members []*ingress
	dirty   bool
	// canaries are sorted, the oldest first.
	canaries []*ingress
	shared
}

func (s *site) MapKey() siteKey { return s.key }

type shared struct {
	// secured means that some Ingress lists the host for TLS.
	secured bool
	// regular makes every path a regular expression. It holds only within a namespace.
	regular bool
	// The oldest Ingresses that ask for client certificates, and that have a server-snippet.
	client, snippet *ingress
}

// keys returns those of a host's site in the namespace, and of its widest.
func (a *API) keys(in *ingress, h *host) [2]siteKey {
	own := siteKey{h.name, in.id.Namespace}
	if a.cfg.Admission.ShareHosts && h.name != "" {
		return [2]siteKey{own, {host: h.name}}
	}
	return [2]siteKey{own, own}
}

// updateSites has an Ingress join its sites or leave them.
func (a *API) updateSites(in *ingress) {
	for i := range in.hosts {
		keys := a.keys(in, &in.hosts[i])
		for _, key := range slices.Compact(keys[:]) {
			s := a.sites.Get(key)
			if s == nil {
				s = &site{key: key}
				a.sites.Put(s)
			}
			if in.ours {
				s.members = append(s.members, in)
			} else {
				s.members = slices.DeleteFunc(s.members, func(m *ingress) bool { return m == in })
			}
			if !s.dirty {
				s.dirty, a.dirtySites = true, append(a.dirtySites, s)
			}
		}
	}
}

// settleSite lowers all members again only if what they share has changed.
func (a *API) settleSite(c *compile.Compiler, s *site) {
	if s.dirty = false; len(s.members) == 0 {
		a.sites.Delete(s.key)
		return
	}
	var now shared
	var canaries []*ingress
	for _, in := range s.members {
		if in.Canary != nil {
			canaries = append(canaries, in)
			c.Relower(in.id)
			continue
		}
		now.secured = now.secured || slices.ContainsFunc(in.tls, func(t networkingv1.IngressTLS) bool { return lists(t, s.key.host) })
		now.regular = now.regular || in.asksForPatterns()
		if in.Client != nil && (now.client == nil || older(in, now.client)) {
			now.client = in
		}
		if in.HostFilters != nil && (now.snippet == nil || older(in, now.snippet)) {
			now.snippet = in
		}
	}
	slices.SortFunc(canaries, func(a, b *ingress) int { return strings.Compare(b.priority(), a.priority()) })
	if now != s.shared || !slices.Equal(canaries, s.canaries) {
		s.shared, s.canaries = now, canaries
		for _, in := range s.members {
			c.Relower(in.id)
		}
	}
}

func lists(t networkingv1.IngressTLS, host string) bool {
	return host != "" && (slices.Contains(t.Hosts, host) || slices.Contains(t.Hosts, table.WildcardOver(host)))
}

// asksForPatterns follows ingress-nginx, where a rewrite to the path itself is none.
func (in *ingress) asksForPatterns() bool {
	return in.UseRegex || in.Rewrite != nil && slices.ContainsFunc(in.hosts, func(h host) bool {
		return slices.ContainsFunc(h.paths, func(p path) bool { return in.rewrites(&p) })
	})
}

func (in *ingress) rewrites(p *path) bool {
	return in.Rewrite != nil && in.RewriteText != p.text && !p.isChallenge()
}

// find returns an Ingress's path that matches as p does, or nil.
func (in *ingress) find(hostName string, p *path) *path {
	for _, h := range in.hosts {
		if h.name != hostName {
			continue
		}
		for i := range h.paths {
			if h.paths[i].key() == p.key() {
				return &h.paths[i]
			}
		}
	}
	return nil
}

// canaryFor returns the oldest canary for a path, and its Service.
func (s *site) canaryFor(p *path) (*ingress, servicePort) {
	for _, in := range s.canaries {
		if own := in.find(s.key.host, p); own != nil {
			return in, own.service
		}
	}
	return nil, servicePort{}
}
