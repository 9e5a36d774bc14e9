package annotations

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/connlimit"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

const (
	haproxyPrefix = "haproxy.router.openshift.io/"
	routerPrefix  = "router.openshift.io/"
	ownPrefix     = "zonerouter.io/"
)

// The annotations that are named outside their own row.
const (
	balance        = haproxyPrefix + "balance"
	timeout        = haproxyPrefix + "timeout"
	disableCookies = haproxyPrefix + "disable_cookies"
	cookieName     = routerPrefix + "cookie_name"
	cookieSameSite = routerPrefix + "cookie-same-site"
	checkInterval  = routerPrefix + "haproxy.health.check.interval"
	ipAllowlist    = haproxyPrefix + "ip_allowlist"
	oldAllowlist   = haproxyPrefix + "ip_whitelist"
	rateLimit      = haproxyPrefix + "rate-limit-connections"
	rateConcurrent = rateLimit + ".concurrent-tcp"
	rateTCP        = rateLimit + ".rate-tcp"
	rateHTTP       = rateLimit + ".rate-http"
	hstsHeader     = haproxyPrefix + "hsts_header"
	rewriteTarget  = haproxyPrefix + "rewrite-target"
	zonePolicy     = ownPrefix + "zone-policy"
	checkPath      = ownPrefix + "health-check-path"
)

// minCheckInterval keeps one route from spending the router's time on probes.
const minCheckInterval = 100 * time.Millisecond

// kinds is a set of terminations.
type kinds uint8

const (
	secureKinds kinds = 1<<table.Edge | 1<<table.Reencrypt
	httpKinds         = secureKinds | 1<<table.Plain
	allKinds          = httpKinds | 1<<table.Passthrough | 1<<table.TCP
)

func (k kinds) has(t table.Termination) bool { return k&(1<<t) != 0 }

func (k kinds) String() string {
	return map[kinds]string{0: "none", 1 << table.Reencrypt: "reencrypt", secureKinds: "edge and reencrypt", httpKinds: "plain, edge and reencrypt", allKinds: "all"}[k]
}

// annotation is one row of the table.
type annotation struct {
	name  string
	kinds kinds
	// value, fallback and effect are Markdown, for the reference page.
	value, fallback, effect string
	// read stores a valid value, and leaves the parser alone otherwise. It is
	// nil where a resolve step reads the annotation itself.
	read func(p *parser, value string) error
}

// into makes a row's reader from a grammar and the field that it fills.
func into[T any](parse func(string) (T, error), field func(*parser) *T) func(*parser, string) error {
	return func(p *parser, value string) error {
		parsed, err := parse(value)
		if err == nil {
			*field(p) = parsed
		}
		return err
	}
}

func parseLimit(s string) (connlimit.Limit, error) {
	n, err := strconv.Atoi(s)
	if err != nil {
		return connlimit.Limit{}, errors.New("expected a whole number")
	}
	return connlimit.Limit{Set: true, N: n}, nil
}

func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 0 {
		return 0, errors.New("expected a whole number, or 0 for no limit")
	}
	return n, nil
}

func readCheckInterval(p *parser, value string) error {
	interval, err := grammar.Time(value)
	if err != nil {
		return err
	}
	if interval < minCheckInterval {
		p.warn(verdict.Differs, checkInterval, "%s is raised to %s, a floor that the stock router lacks", interval, minCheckInterval)
	}
	p.Backend.Check.Interval = max(interval, minCheckInterval)
	return nil
}

func readRewrite(p *parser, value string) (err error) {
	path := p.Path
	if p.Policy.Rewrite, err = grammar.Rewrite(value, path); err != nil {
		return err
	}
	// A dot is missing from this list because it matches itself.
	if strings.ContainsAny(path, `\+*?()|[]{}^$`) {
		p.warn(verdict.Differs, rewriteTarget, "takes the path %s literally, where the stock router reads it as a regular expression", quote(path))
	}
	return nil
}

var rows = []annotation{{
	name: balance, kinds: allKinds,
	value: "`roundrobin`, `leastconn`, `source`, `random`", fallback: "[see below](#the-default-algorithm)",
	effect: "How an endpoint is chosen. A valid sticky cookie overrides it.",
	read:   into(grammar.Optional(grammar.Algorithm), func(p *parser) **table.Algorithm { return &p.Algorithm }),
}, {
	name: timeout, kinds: allKinds,
	value: "time", fallback: "`ROUTER_DEFAULT_SERVER_TIMEOUT`, 30s",
	effect: "How long a pod may stay silent during an HTTP exchange. On a passthrough route it stands in for `timeout-tunnel`.",
	read:   into(grammar.Time, func(p *parser) *time.Duration { return &p.Timeout }),
}, {
	name: haproxyPrefix + "timeout-tunnel", kinds: allKinds,
	value: "time", fallback: "`ROUTER_DEFAULT_TUNNEL_TIMEOUT`, 1h",
	effect: "How long a WebSocket, passthrough or TCP connection may stay silent in both directions.",
	read:   into(grammar.Time, func(p *parser) *time.Duration { return &p.tunnelTimeout }),
}, {
	name: disableCookies, kinds: httpKinds,
	value: "boolean", fallback: "false",
	effect: "No sticky cookie is set, read or removed.",
	read:   into(grammar.Bool, func(p *parser) *bool { return &p.noCookie }),
}, {
	name: cookieName, kinds: httpKinds,
	value: "letters, digits, `_`, `-`", fallback: "`ROUTER_COOKIE_NAME`, a hash of the route's name",
	effect: "The sticky cookie's name. Pods neither see nor set a cookie of that name.",
	read:   into(grammar.CookieName, func(p *parser) *string { return &p.cookieName }),
}, {
	name: cookieSameSite, kinds: secureKinds,
	value: "`Lax`, `Strict`, `None`", fallback: "`None`",
	effect: "The sticky cookie's `SameSite`, unless the route allows plain HTTP.",
	read:   into(grammar.SameSite, func(p *parser) *string { return &p.sameSite }),
}, {
	name: checkInterval, kinds: allKinds,
	value: "time", fallback: "`ROUTER_BACKEND_CHECK_INTERVAL`, 5s",
	effect: "The time between health probes, " + minCheckInterval.String() + " at least.",
	read:   readCheckInterval,
}, {
	name: haproxyPrefix + "pod-concurrent-connections", kinds: allKinds,
	value: "number", fallback: "0, no limit",
	effect: "Requests or connections in flight to each pod, from each router. The excess waits for up to the connect timeout, then gets 503.",
	read:   into(parseCount, func(p *parser) *int { return &p.Backend.MaxPerEndpoint }),
}, {
	name: ipAllowlist, kinds: allKinds,
	value: "addresses and ranges", fallback: "everyone",
	effect: "Turns other clients away, by their TCP or PROXY address. Blanks, commas and line breaks separate entries. A list with no valid entry admits no one.",
}, {
	name: oldAllowlist, kinds: allKinds,
	value: "addresses and ranges", fallback: "everyone",
	effect: "The former name of `ip_allowlist`, read when that is blank.",
}, {
	name: rateLimit, kinds: allKinds,
	value: "boolean", fallback: "false",
	effect: "Enables the next three limits, which count per client address and per router.",
	read:   into(grammar.Bool, func(p *parser) *bool { return &p.rateLimited }),
}, {
	name: rateConcurrent, kinds: allKinds,
	value: "number N", fallback: "no limit",
	effect: "Lets N−1 requests, or passthrough connections, be in flight.",
	read:   into(parseLimit, func(p *parser) *connlimit.Limit { return &p.limits.Concurrent }),
}, {
	name: rateTCP, kinds: allKinds,
	value: "number N", fallback: "no limit",
	effect: "Lets N−1 requests, or passthrough connections, through in 3 s. Refused ones count too.",
	read:   into(parseLimit, func(p *parser) *connlimit.Limit { return &p.limits.TCPRate }),
}, {
	name: rateHTTP, kinds: httpKinds,
	value: "number N", fallback: "no limit",
	effect: "Lets N requests through in 10 s.",
	read:   into(parseLimit, func(p *parser) *connlimit.Limit { return &p.limits.HTTPRate }),
}, {
	name: haproxyPrefix + "set-forwarded-headers", kinds: httpKinds,
	value: "`append`, `replace`, `if-none`, `never`", fallback: "`ROUTER_SET_FORWARDED_HEADERS`, `append`",
	effect: "What becomes of `Forwarded` and `X-Forwarded-*`.",
	read:   into(grammar.Forwarded, func(p *parser) *forwarded.Mode { return &p.Policy.Forwarded }),
}, {
	name: hstsHeader, kinds: secureKinds,
	value: "`max-age=N`, with `;includeSubDomains` and `;preload` if wanted", fallback: "none",
	effect: "Replaces `Strict-Transport-Security` in responses.",
	read:   into(grammar.HSTS, func(p *parser) *string { return &p.Policy.HSTS }),
}, {
	name: rewriteTarget, kinds: httpKinds,
	value: "a path", fallback: "none",
	effect: "Replaces `spec.path` at the start of the request's path; [see below](#rewriting-paths).",
	read:   readRewrite,
}, {
	name: haproxyPrefix + "h1-adjust-case", kinds: httpKinds,
	value: "boolean", fallback: "false",
	effect: "Spells the headers in `ROUTER_H1_CASE_ADJUST` that way in HTTP/1 requests too.",
	read:   into(grammar.Bool, func(p *parser) *bool { return &p.Policy.AdjustCase }),
}, {
	name:  routerPrefix + "pool-size",
	value: "number", fallback: "none",
	effect: "Ignored: it sizes HAProxy's pool of spare backends.",
}, {
	name: zonePolicy, kinds: allKinds,
	value: "`balanced`, `local`, `off`", fallback: "`local` if the Service's `trafficDistribution` prefers the same zone, else the router's",
	effect: "How much traffic stays in the router's zone; see [zones](zones.md).",
	read:   into(grammar.Optional(grammar.ZonePolicy), func(p *parser) **table.ZonePolicy { return &p.ZonePolicy }),
}, {
	name: checkPath, kinds: allKinds,
	value: "a path", fallback: "none",
	effect: "Probes with an HTTP GET instead of a bare connection, even a route's only endpoint.",
	read:   into(grammar.ProbePath, func(p *parser) *string { return &p.Backend.Check.Path }),
}, {
	name: ownPrefix + "health-check-host", kinds: allKinds,
	value: "a host", fallback: "the route's",
	effect: "The `Host` of that GET.",
	read:   into(grammar.ProbeHost, func(p *parser) *string { return &p.Backend.Check.Host }),
}, {
	name: ownPrefix + "health-check-rise", kinds: allKinds,
	value: "1 to 100", fallback: "2",
	effect: "How many probes in a row must pass for an endpoint to be used again.",
	read:   into(grammar.ProbeCount, func(p *parser) *uint8 { return &p.Backend.Check.Rise }),
}, {
	name: ownPrefix + "health-check-fall", kinds: allKinds,
	value: "1 to 100", fallback: "3",
	effect: "How many probes in a row must fail for an endpoint to be taken out.",
	read:   into(grammar.ProbeCount, func(p *parser) *uint8 { return &p.Backend.Check.Fall }),
}, {
	name: ownPrefix + "slow-start", kinds: allKinds,
	value: "time, with its unit", fallback: "none",
	effect: "How long a new endpoint takes to reach its full share.",
	read:   into(grammar.TimeWithUnit, func(p *parser) *time.Duration { return &p.Backend.SlowStart }),
}, {
	name: ownPrefix + "acme", kinds: secureKinds,
	value: "boolean", fallback: "false",
	effect: "Has a router with `--acme` [obtain and renew](acme.md) the host's certificate.",
	read:   into(grammar.Optional(grammar.Bool), func(p *parser) **bool { return &p.ACME }),
}, {
	name: ownPrefix + "insecure-skip-verify", kinds: 1 << table.Reencrypt,
	value: "boolean", fallback: "false",
	effect: "Accepts any certificate from the pods, unless the route has a `destinationCACertificate`.",
	read:   into(grammar.Bool, func(p *parser) *bool { return &p.Unverified }),
}, {
	name: ownPrefix + "reject-with-status", kinds: httpKinds,
	value: "boolean", fallback: "false",
	effect: "Answers 403 or 429 to a client that the allowlist or a rate limit turns away, instead of hanging up.",
	read:   into(grammar.Bool, func(p *parser) *bool { return &p.rejectWithStatus }),
}}

var byName = func() map[string]*annotation {
	index := make(map[string]*annotation, len(rows))
	for i := range rows {
		index[rows[i].name] = &rows[i]
	}
	return index
}()
