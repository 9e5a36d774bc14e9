// Package annotations turns what a Route asks of its traffic in annotations
// into a policy and a backend without endpoints.
//
// One table declares each annotation. It drives the parser, the warnings and
// the reference page. A bad value acts as if it were absent, and earns a
// warning; nothing here rejects a route.
package annotations

//go:generate go test -run TestReferencePage -update

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/connlimit"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Defaults are the router-wide settings that annotations override. The zero
// value gives the stock router's.
type Defaults struct {
	ServerTimeout, TunnelTimeout, CheckInterval time.Duration
	// Algorithm and PassthroughAlgorithm are nil when unset. Passthrough routes
	// fall back from the second to the first.
	Algorithm, PassthroughAlgorithm *table.Algorithm
	Forwarded                       forwarded.Mode
	// CookieName replaces the name that is derived from each route's own.
	CookieName string
	ZonePolicy table.ZonePolicy
	// StockAllowlists makes a malformed allowlist admit everyone.
	StockAllowlists bool
}

// Settings is what a route asked for, with the defaults filled in.
type Settings struct {
	Policy Policy
	// Backend lacks its Services.
	Backend table.Backend
	// ZonePolicy is nil when the route leaves the choice to its Services and to
	// the router.
	ZonePolicy *table.ZonePolicy
	// Unverified asks that the pods' certificates be accepted unseen.
	Unverified bool
	// ACME is nil unless the route says whether its certificate is to be obtained.
	ACME     *bool
	Warnings []verdict.Warning
}

// Traits are the facts about a route that decide what its annotations mean.
type Traits struct {
	ID          table.ID
	Path        string
	Termination table.Termination
	Insecure    Insecure
	// Split means that more than one service has weight.
	Split bool

	// The rest stands in for annotations, where a source has keys of its own for them.
	Algorithm *table.Algorithm
	Timeout   time.Duration
	Check     table.Check
}

// parser holds one route's annotations while they are read. What a single
// annotation settles goes straight into Settings; the rest waits for resolve.
type parser struct {
	Settings
	Traits
	given    map[string]string
	defaults *Defaults

	tunnelTimeout        time.Duration
	rejectWithStatus     bool
	noCookie             bool
	cookieName, sameSite string
	rateLimited          bool
	limits               connlimit.Limits
}

// Parse reads a route's annotations.
func Parse(given map[string]string, traits Traits, defaults *Defaults) Settings {
	p := parser{Traits: traits, given: given, defaults: defaults}
	p.Policy.Forwarded = defaults.Forwarded
	p.Backend.Check = traits.Check
	p.Backend.Check.Interval = cmp.Or(traits.Check.Interval, defaults.CheckInterval, 5*time.Second)

	for _, name := range slices.Sorted(maps.Keys(given)) {
		p.read(name, given[name])
	}
	p.resolveAlgorithm()
	p.resolveTimeouts()
	p.resolveCookie()
	p.resolveRateLimits()
	p.resolveAllowlist()
	return p.Settings
}

func (p *parser) read(name, value string) {
	a, known := byName[name]
	switch {
	case everyday.Knows(name):
	case !known:
		p.warnOfStranger(name)
	case a.kinds == 0:
		p.warn(verdict.NoEffect, name, "has no effect: it tunes HAProxy")
	case !a.kinds.has(p.Termination):
		p.warn(verdict.NoEffect, name, "has no effect on %s routes, only on %s", p.Termination, a.kinds)
	case a.read != nil:
		if err := a.read(p, value); err != nil {
			p.warn(verdict.BadValue, name, "%s is ignored: %v", quote(value), err)
		}
	}
}

func (p *parser) resolveAlgorithm() {
	d := p.defaults
	switch {
	case p.Algorithm != nil:
		p.Backend.Algorithm = *p.Algorithm
	case p.Split:
		p.Backend.Algorithm = table.RoundRobin
	case p.Termination == table.TCP:
		p.Backend.Algorithm = table.LeastConn
	case p.Termination == table.Passthrough:
		p.Backend.Algorithm = *cmp.Or(d.PassthroughAlgorithm, d.Algorithm, new(table.Source))
	default:
		p.Backend.Algorithm = *cmp.Or(d.Algorithm, new(table.Random))
	}
	if p.Backend.Algorithm == table.Source && p.ZonePolicy != nil && *p.ZonePolicy != table.ZoneOff {
		p.warn(verdict.NoEffect, zonePolicy, "has no effect while the algorithm is source, which ignores zones; set %s", balance)
	}
}

func (p *parser) resolveTimeouts() {
	if !p.Termination.IsHTTP() {
		p.tunnelTimeout = cmp.Or(p.tunnelTimeout, p.Timeout)
	}
	p.Policy.ServerTimeout = cmp.Or(p.Timeout, p.defaults.ServerTimeout, 30*time.Second)
	p.Policy.TunnelTimeout = cmp.Or(p.tunnelTimeout, p.defaults.TunnelTimeout, time.Hour)
}

const cookieAttributes = "; path=/; HttpOnly"

func (p *parser) resolveCookie() {
	if !p.Termination.IsHTTP() {
		return
	}
	if p.noCookie {
		p.warnIfSet("while cookies are disabled", cookieName, cookieSameSite)
		return
	}
	cookie := sticky.Cookie{Name: cmp.Or(p.cookieName, p.defaults.CookieName), Attributes: cookieAttributes}
	if cookie.Name == "" {
		// The leading blank is the stock router's, whose cookies must stay valid.
		sum := md5.Sum([]byte(" " + p.ID.Namespace + ":" + p.ID.Name))
		cookie.Name = hex.EncodeToString(sum[:])
	}
	switch {
	case p.Termination == table.Plain:
	case p.Insecure == InsecureAllow:
		p.warnIfSet("while the route allows plain HTTP, as its cookie is then not Secure", cookieSameSite)
	default:
		cookie.Attributes += "; Secure; SameSite=" + cmp.Or(p.sameSite, "None")
	}
	p.Policy.Cookie = sticky.New(cookie.Name, cookie.Attributes)
}

func (p *parser) resolveRateLimits() {
	limits := p.limits
	switch {
	case !p.rateLimited:
		p.warnIfSet("unless "+rateLimit+" is true", rateConcurrent, rateTCP, rateHTTP)
	case limits == connlimit.Limits{}:
		p.warn(verdict.NoEffect, rateLimit, "has no effect without concurrent-tcp, rate-tcp or rate-http")
	default:
		p.Policy.RateLimits = &limits
		if p.rejectWithStatus {
			limits.Status = 429
		}
		p.warn(verdict.Differs, rateLimit, "also limits IPv6 clients, which the stock router lets through")
		p.warnIfClosed(rateConcurrent, limits.Concurrent, 2)
		p.warnIfClosed(rateTCP, limits.TCPRate, 2)
		p.warnIfClosed(rateHTTP, limits.HTTPRate, 1)
	}
}

// warnIfClosed warns of a limit below the least that lets anything through.
func (p *parser) warnIfClosed(name string, limit connlimit.Limit, least int) {
	if limit.Set && limit.N < least {
		p.warn(verdict.BadValue, name, "%d turns every client away; the least that admits one is %d", limit.N, least)
	}
}
