package ingress

import (
	"slices"
	"sort"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/table"
)

// siteKey has no namespace for the site of all of them, which exists only where
// namespaces may share a host.
type siteKey struct{ host, namespace string }

// site is the Ingresses that are served on one host, and what they mean for each other.
type site struct {
	key siteKey
	// members are sorted by role and then by age. An Ingress is there once for each of its roles.
	members []member
	shared
	// elder is the oldest that is no canary. It alone has the rule for the host's 404,
	// unless it is found wanting: then each of the others has it.
	elder        *ingress
	elderWanting bool
	// inherited means that there has been an elder before this one.
	inherited              bool
	dirty, canariesChanged bool
}

type member struct {
	role role
	*ingress
}

// role is something that an Ingress means for its site.
type role uint8

const (
	asCanary role = iota
	asMain
	withTLS
	withPatterns
	withClient
	withSnippet
)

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
			for _, r := range in.roles(key.host) {
				if at := s.place(member{r, in}); in.ours {
					s.members = slices.Insert(s.members, at, member{r, in})
				} else {
					s.members = slices.Delete(s.members, at, at+1)
				}
			}
			s.canariesChanged = s.canariesChanged || in.Canary != nil
			if !s.dirty {
				s.dirty, a.dirtySites = true, append(a.dirtySites, s)
			}
		}
	}
}

func (in *ingress) roles(host string) (roles []role) {
	if in.Canary != nil {
		return []role{asCanary}
	}
	for r, has := range [...]bool{
		asMain:       true,
		withTLS:      slices.ContainsFunc(in.tls, func(t networkingv1.IngressTLS) bool { return lists(t, host) }),
		withPatterns: in.asksForPatterns(),
		withClient:   in.Client != nil,
		withSnippet:  in.HostFilters != nil,
	} {
		if has {
			roles = append(roles, role(r))
		}
	}
	return roles
}

// place returns where a member is, or would be. Without an Ingress it is the first of its role.
func (s *site) place(m member) int {
	return sort.Search(len(s.members), func(i int) bool {
		other := s.members[i]
		return other.role > m.role || other.role == m.role && (m.ingress == nil || !older(other.ingress, m.ingress))
	})
}

func (s *site) all(r role) []member {
	return s.members[s.place(member{role: r}):s.place(member{role: r + 1})]
}

func (s *site) oldest(r role) *ingress {
	if all := s.all(r); len(all) > 0 {
		return all[0].ingress
	}
	return nil
}

// settleSite lowers all members again only if what they share has changed.
func (a *API) settleSite(c *compile.Compiler, s *site) {
	if s.oldest(asMain) == nil && a.setVacant(s, false) {
		c.Relower(unknownHosts)
	}
	if s.dirty = false; len(s.members) == 0 {
		a.sites.Delete(s.key)
		return
	}
	affected := s.all(asCanary)
	now := shared{s.oldest(withTLS) != nil, s.oldest(withPatterns) != nil, s.oldest(withClient), s.oldest(withSnippet)}
	if now != s.shared || s.canariesChanged {
		s.shared, s.canariesChanged, affected = now, false, s.members
	}
	for _, m := range affected {
		c.Relower(m.id)
	}
	if elder := s.oldest(asMain); elder != s.elder {
		for _, in := range [...]*ingress{s.elder, elder} {
			if in != nil {
				c.Relower(in.id)
			}
		}
		s.elder, s.inherited = elder, s.elder != nil
	}
}

// reportAsElder tells the other Ingresses of its hosts whether they can leave the 404 to this one.
func (l *lowering) reportAsElder(won []*held) {
	for i := range l.hosts {
		h, holds := &l.hosts[i], false
		if len(won) > 0 && won[0].host == h {
			won, holds = won[1:], !l.Passthrough
		}
		s, serves := l.api.sites.Get(siteKey{h.name, l.id.Namespace}), holds && !l.refs.Pending()
		if s.elder != l.ingress {
			continue
		}
		if l.api.setVacant(s, s.inherited && holds && !serves) {
			l.refs.Relower(unknownHosts)
		}
		if s.elderWanting == serves {
			s.elderWanting = !serves
			for _, m := range s.all(asMain)[1:] {
				l.refs.Relower(m.id)
			}
		}
	}
}

// setVacant reports whether that is a change.
func (a *API) setVacant(s *site, vacant bool) bool {
	was := a.vacant[s]
	if a.vacant[s] = true; !vacant {
		delete(a.vacant, s)
	}
	return was != vacant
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
	for _, m := range s.all(asCanary) {
		if own := m.find(s.key.host, p); own != nil {
			return m.ingress, own.service
		}
	}
	return nil, servicePort{}
}
