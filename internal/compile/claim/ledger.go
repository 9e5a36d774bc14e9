// Package claim settles which route owns a host, a path or a wildcard.
package claim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// The reasons for refusing a claim.
const (
	InvalidHost        verdict.Reason = "InvalidHost"
	HostAlreadyClaimed verdict.Reason = "HostAlreadyClaimed"
)

// Terms are all that ownership needs to know about a route.
type Terms struct {
	ID table.ID
	// Created, in Unix seconds, and then UID say which route is older.
	Created     int64
	UID         string
	Host, Path  string
	Wildcard    bool
	Termination table.Termination
}

// Claim is a route's entry in a [Ledger].
type Claim struct {
	*Terms
	// Refusal is the claim's standing as of the last [Ledger.Settle].
	Refusal verdict.Refusal
	// blocked is set on a wildcard that lost its parent domain.
	blocked   verdict.Refusal
	withdrawn bool
}

func byAge(a, b *Claim) int {
	if a.Created != b.Created {
		return cmp.Compare(a.Created, b.Created)
	}
	return cmp.Or(cmp.Compare(a.UID, b.UID), cmp.Compare(a.ID.Namespace, b.ID.Namespace), cmp.Compare(a.ID.Name, b.ID.Name), cmp.Compare(a.ID.Kind, b.ID.Kind))
}

func older(a, b *Claim) bool { return byAge(a, b) < 0 }

// Ledger settles who owns hosts, paths and wildcards: in every conflict, the
// older route.
//
// Claims can conflict only if their hosts have the same parent domain, and
// only through a wildcard unless the hosts are equal. A whole cluster often
// lives under one parent, so a change is settled on its own host wherever it
// can be shown not to move a wildcard.
type Ledger struct {
	shareHosts bool
	domains    map[string]*domain
	unsettled  map[*domain]struct{}
}

// domain holds the claims on the hosts that are one label below a name.
type domain struct {
	name  string
	hosts map[string]*host
	// wildcards repeats the wildcard claims of hosts.
	wildcards []*Claim
	// owner is the namespace that a wildcard reserves the domain for, if any.
	owner string

	// The hosts whose claims have changed since the last settlement, the oldest
	// such claim, and whether one was a wildcard. A host has the changed claims,
	// or none if all are to be judged again.
	touched         map[string][]*Claim
	oldestChange    *Claim
	wildcardChanged bool
}

// host holds the claims on one name, by path and then by age.
type host struct {
	claims []*Claim
	// The oldest claim that has succeeded, and the oldest such with TLS.
	first, firstTLS *Claim
}

func byPath(c *Claim, path string) int { return strings.Compare(c.Path, path) }

// onPath returns where the claims on a path are, or would be.
func (h *host) onPath(path string) (from, to int) {
	from, _ = slices.BinarySearchFunc(h.claims, path, byPath)
	for to = from; to < len(h.claims) && h.claims[to].Path == path; {
		to++
	}
	return from, to
}

// NewLedger returns an empty ledger. With shareHosts, namespaces may claim
// different paths of one host.
func NewLedger(shareHosts bool) *Ledger {
	return &Ledger{shareHosts: shareHosts, domains: map[string]*domain{}, unsettled: map[*domain]struct{}{}}
}

// Add enters a claim, whose standing is known after the next [Ledger.Settle].
// The terms must not change afterwards.
func (l *Ledger) Add(terms *Terms) *Claim {
	c := &Claim{Terms: terms}
	d := l.touch(c)
	h := cmp.Or(d.hosts[c.Host], new(host))
	from, to := h.onPath(c.Path)
	i, _ := slices.BinarySearchFunc(h.claims[from:to], c, byAge)
	d.hosts[c.Host], h.claims = h, slices.Insert(h.claims, from+i, c)
	if c.Wildcard {
		d.wildcards = append(d.wildcards, c)
	}
	return c
}

// Withdraw gives up a claim.
func (l *Ledger) Withdraw(c *Claim) {
	c.withdrawn = true
	h := l.touch(c).hosts[c.Host]
	from, _ := h.onPath(c.Path)
	i := from + slices.Index(h.claims[from:], c)
	h.claims = slices.Delete(h.claims, i, i+1)
}

func (l *Ledger) touch(c *Claim) *domain {
	parent := table.Parent(c.Host)
	d := l.domains[parent]
	if d == nil {
		d = &domain{name: parent, hosts: map[string]*host{}}
		l.domains[parent] = d
	}
	if d.touched == nil {
		d.touched, d.oldestChange = map[string][]*Claim{}, c
		l.unsettled[d] = struct{}{}
	}
	d.touched[c.Host] = append(d.touched[c.Host], c)
	d.wildcardChanged = d.wildcardChanged || c.Wildcard
	if older(c, d.oldestChange) {
		d.oldestChange = c
	}
	return d
}

// Settle brings every claim's Refusal up to date, and calls changed for each
// claim whose Refusal it altered.
func (l *Ledger) Settle(changed func(*Claim)) {
	for d := range l.unsettled {
		l.settleDomain(d, changed)
		if len(d.hosts) == 0 {
			delete(l.domains, d.name)
		}
	}
	l.unsettled = map[*domain]struct{}{}
}

func (l *Ledger) settleDomain(d *domain, changed func(*Claim)) {
	if d.wildcardChanged {
		d.wildcards = slices.DeleteFunc(d.wildcards, func(c *Claim) bool { return c.withdrawn })
		slices.SortFunc(d.wildcards, byAge)
	}
	// An exact claim can block only the wildcards that are younger than it.
	if n := len(d.wildcards); d.wildcardChanged || n > 0 && !l.shareHosts && older(d.oldestChange, d.wildcards[n-1]) {
		l.settleWildcards(d)
	}
	for name, changes := range d.touched {
		if h := d.hosts[name]; len(h.claims) == 0 {
			delete(d.hosts, name)
		} else {
			l.settleHost(d, h, changes, changed)
		}
	}
	d.touched, d.oldestChange, d.wildcardChanged = nil, nil, false
}

// settleWildcards decides which wildcards hold the domain, and touches the
// hosts on which that makes a difference.
func (l *Ledger) settleWildcards(d *domain) {
	first, firstOfOthers := d.oldestExact()
	var owner string
	paths := map[string]*Claim{}
	for _, w := range d.wildcards {
		rival := first
		if first != nil && first.ID.Namespace == w.ID.Namespace {
			rival = firstOfOthers
		}
		var blocked verdict.Refusal
		switch {
		case owner != "" && owner != w.ID.Namespace:
			blocked = verdict.Refuse(HostAlreadyClaimed, "a wildcard route in another namespace holds *.%s", d.name)
		case owner == "" && !l.shareHosts && rival != nil && older(rival, w):
			blocked = verdict.Refuse(HostAlreadyClaimed, "an older route in another namespace holds a host under *.%s", d.name)
		case paths[w.Path] != nil:
			blocked = lose(w, paths[w.Path], "*."+d.name+w.Path)
		default:
			paths[w.Path] = w
			if !l.shareHosts {
				owner = w.ID.Namespace
			}
		}
		if blocked != w.blocked {
			w.blocked, d.touched[w.Host] = blocked, nil
		}
	}
	if owner != d.owner {
		d.owner = owner
		for host := range d.hosts {
			d.touched[host] = nil
		}
	}
}

// oldestExact looks at the oldest exact claim of each host. It returns the
// oldest of those, and the oldest that is from another namespace than that one.
func (d *domain) oldestExact() (first, firstOfOthers *Claim) {
	for _, h := range d.hosts {
		var c *Claim
		for _, other := range h.claims {
			if !other.Wildcard && (c == nil || older(other, c)) {
				c = other
			}
		}
		switch {
		case c == nil:
		case first == nil:
			first = c
		case older(c, first):
			if c.ID.Namespace != first.ID.Namespace {
				firstOfOthers = first
			}
			first = c
		case c.ID.Namespace != first.ID.Namespace && (firstOfOthers == nil || older(c, firstOfOthers)):
			firstOfOthers = c
		}
	}
	return first, firstOfOthers
}

// settleHost judges only the paths of the changed claims, where none of those
// can become the host's first claim or stop being it.
func (l *Ledger) settleHost(d *domain, h *host, changes []*Claim, changed func(*Claim)) {
	var claims []*Claim
	seen := map[string]bool{}
	for _, c := range changes {
		if !seen[c.Path] {
			from, to := h.onPath(c.Path)
			claims, seen[c.Path] = append(claims, h.claims[from:to]...), true
		}
	}
	minor := func(c *Claim) bool {
		return h.first != nil && older(h.first, c) && (c.Termination == table.Plain || h.firstTLS != nil && older(h.firstTLS, c))
	}
	if changes == nil || slices.ContainsFunc(slices.Concat(changes, claims), func(c *Claim) bool { return !minor(c) }) {
		claims, h.first, h.firstTLS = slices.Clone(h.claims), nil, nil
	}
	slices.SortFunc(claims, byAge)
	host, first, firstTLS := h.claims[0].Host, h.first, h.firstTLS
	malformed, paths := checkHost(host), make(map[string]*Claim, len(claims))
	for _, c := range claims {
		var refusal verdict.Refusal
		switch secure := c.Termination != table.Plain; {
		case c.blocked.Reason != "":
			refusal = c.blocked
		case d.owner != "" && d.owner != c.ID.Namespace:
			refusal = verdict.Refuse(HostAlreadyClaimed, "%s is under *.%s, which a wildcard route in another namespace holds", host, d.name)
		case malformed.Reason != "":
			refusal = malformed
		case first != nil && !l.shareHosts && first.ID.Namespace != c.ID.Namespace:
			refusal = lose(c, first, host)
		case paths[c.Path] != nil:
			refusal = lose(c, paths[c.Path], host+c.Path)
		case secure && firstTLS != nil && (c.Termination == table.Passthrough || firstTLS.Termination == table.Passthrough):
			refusal = lose(c, firstTLS, host+" for TLS, which a passthrough route cannot share")
		default:
			first, paths[c.Path] = cmp.Or(first, c), c
			if secure {
				firstTLS = cmp.Or(firstTLS, c)
			}
		}
		if refusal != c.Refusal {
			c.Refusal = refusal
			changed(c)
		}
	}
	h.first, h.firstTLS = first, firstTLS
}

// lose words a lost conflict, naming the winner only within its own namespace.
func lose(loser, winner *Claim, what string) verdict.Refusal {
	if winner.ID.Namespace == loser.ID.Namespace {
		return verdict.Refuse(HostAlreadyClaimed, "the older %s %s holds %s", cmp.Or(winner.ID.Kind, "route"), winner.ID.Name, what)
	}
	return verdict.Refuse(HostAlreadyClaimed, "an older route in another namespace holds %s", what)
}

// checkHost refuses what is not a DNS name in lower case (RFC 1123, 2.1).
func checkHost(host string) verdict.Refusal {
	if len(host) > 253 {
		return verdict.Refuse(InvalidHost, "spec.host has %d characters, and may have 253", len(host))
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
		return verdict.Refuse(InvalidHost, "spec.host %q is not a DNS name: %s", host, fault)
	}
	return verdict.Refusal{}
}
