package admit

import (
	"cmp"
	"slices"

	"github.com/zonerouter/zonerouter/internal/table"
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
	Terms
	// Refusal is the claim's standing as of the last [Ledger.Settle].
	Refusal Refusal
	// blocked is set on a wildcard that lost its parent domain.
	blocked   Refusal
	withdrawn bool
}

func byAge(a, b *Claim) int {
	if a.Created != b.Created {
		return cmp.Compare(a.Created, b.Created)
	}
	return cmp.Or(cmp.Compare(a.UID, b.UID), cmp.Compare(a.ID.Namespace, b.ID.Namespace), cmp.Compare(a.ID.Name, b.ID.Name))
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
	hosts map[string][]*Claim
	// wildcards repeats the wildcard claims of hosts.
	wildcards []*Claim
	// owner is the namespace that a wildcard reserves the domain for, if any.
	owner string

	// The hosts whose claims have changed since the last settlement, the oldest
	// such claim, and whether one was a wildcard.
	touched         map[string]struct{}
	oldestChange    *Claim
	wildcardChanged bool
}

// NewLedger returns an empty ledger; see [Options.ShareHosts].
func NewLedger(shareHosts bool) *Ledger {
	return &Ledger{shareHosts: shareHosts, domains: map[string]*domain{}, unsettled: map[*domain]struct{}{}}
}

// Add enters a claim, whose standing is known after the next [Ledger.Settle].
func (l *Ledger) Add(terms Terms) *Claim {
	c := &Claim{Terms: terms}
	d := l.touch(c)
	d.hosts[c.Host] = append(d.hosts[c.Host], c)
	if c.Wildcard {
		d.wildcards = append(d.wildcards, c)
	}
	return c
}

// Withdraw gives up a claim.
func (l *Ledger) Withdraw(c *Claim) {
	c.withdrawn = true
	l.touch(c)
}

func (l *Ledger) touch(c *Claim) *domain {
	parent := table.Parent(c.Host)
	d := l.domains[parent]
	if d == nil {
		d = &domain{name: parent, hosts: map[string][]*Claim{}}
		l.domains[parent] = d
	}
	if d.touched == nil {
		d.touched, d.oldestChange = map[string]struct{}{}, c
		l.unsettled[d] = struct{}{}
	}
	d.touched[c.Host] = struct{}{}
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

// tidy drops withdrawn claims and puts the oldest first.
func tidy(claims []*Claim) []*Claim {
	claims = slices.DeleteFunc(claims, func(c *Claim) bool { return c.withdrawn })
	slices.SortFunc(claims, byAge)
	return claims
}

func (l *Ledger) settleDomain(d *domain, changed func(*Claim)) {
	for host := range d.touched {
		if d.hosts[host] = tidy(d.hosts[host]); len(d.hosts[host]) == 0 {
			delete(d.hosts, host)
		}
	}
	if d.wildcardChanged {
		d.wildcards = tidy(d.wildcards)
	}
	// An exact claim can block only the wildcards that are younger than it.
	if n := len(d.wildcards); d.wildcardChanged || n > 0 && !l.shareHosts && older(d.oldestChange, d.wildcards[n-1]) {
		l.settleWildcards(d)
	}
	for host := range d.touched {
		l.settleHost(d, host, changed)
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
		var blocked Refusal
		switch {
		case owner != "" && owner != w.ID.Namespace:
			blocked = Refuse(HostAlreadyClaimed, "a wildcard route in another namespace holds *.%s", d.name)
		case owner == "" && !l.shareHosts && rival != nil && older(rival, w):
			blocked = Refuse(HostAlreadyClaimed, "an older route in another namespace holds a host under *.%s", d.name)
		case paths[w.Path] != nil:
			blocked = lose(w, paths[w.Path], "*."+d.name+w.Path)
		default:
			paths[w.Path] = w
			if !l.shareHosts {
				owner = w.ID.Namespace
			}
		}
		if blocked != w.blocked {
			w.blocked, d.touched[w.Host] = blocked, struct{}{}
		}
	}
	if owner != d.owner {
		d.owner = owner
		for host := range d.hosts {
			d.touched[host] = struct{}{}
		}
	}
}

// oldestExact looks at the oldest exact claim of each host. It returns the
// oldest of those, and the oldest that is from another namespace than that one.
func (d *domain) oldestExact() (first, firstOfOthers *Claim) {
	for _, claims := range d.hosts {
		i := slices.IndexFunc(claims, func(c *Claim) bool { return !c.Wildcard })
		if i < 0 {
			continue
		}
		switch c := claims[i]; {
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

func (l *Ledger) settleHost(d *domain, host string, changed func(*Claim)) {
	malformed := checkHost(host)
	// The oldest claim that has succeeded, and the oldest such with TLS.
	var first, firstTLS *Claim
	paths := make(map[string]*Claim, len(d.hosts[host]))
	for _, c := range d.hosts[host] {
		var refusal Refusal
		switch secure := c.Termination != table.Plain; {
		case c.blocked.Reason != "":
			refusal = c.blocked
		case d.owner != "" && d.owner != c.ID.Namespace:
			refusal = Refuse(HostAlreadyClaimed, "%s is under *.%s, which a wildcard route in another namespace holds", host, d.name)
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
}

// lose words a lost conflict, naming the winner only within its own namespace.
func lose(loser, winner *Claim, what string) Refusal {
	if winner.ID.Namespace == loser.ID.Namespace {
		return Refuse(HostAlreadyClaimed, "the older route %s holds %s", winner.ID.Name, what)
	}
	return Refuse(HostAlreadyClaimed, "an older route in another namespace holds %s", what)
}
