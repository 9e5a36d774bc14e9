package route

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/claim"
	"github.com/zonerouter/zonerouter/internal/filter/redirect"
	"github.com/zonerouter/zonerouter/internal/table"
)

// isWildcard is false for a host of one label, which has no parent to be a wildcard under.
func isWildcard(v *compile.Verdict) bool { return v.Wildcard && strings.Contains(v.Host, ".") }

// Claims returns what the route that v describes claims.
func Claims(v *compile.Verdict, created int64) []claim.Terms {
	return []claim.Terms{{ID: v.ID, Created: created, UID: v.UID, Host: v.Host, Path: v.Path, Wildcard: isWildcard(v), Termination: v.Termination}}
}

// Between equal paths the stock router takes a redirect, then a re-encrypt, plain
// and edge route, and then the greater name. These begin a rule's priority.
const redirectRank = "9"

var ranks = [...]string{table.Reencrypt: "3", table.Plain: "2", table.Edge: "1", table.Passthrough: "0", table.TCP: "0"}

// Lower returns the rules by which the stock router serves the route that v
// describes. The first is the one that reaches the pods.
func Lower(v *compile.Verdict, insecure annotations.Insecure, policy *annotations.Policy) *table.Route {
	rule := table.Rule{
		Match: table.Match{Host: v.Host, Path: v.Path}, Priority: ranks[v.Termination] + v.ID.Namespace + ":" + v.ID.Name,
		Filters: policy.Filters(v.Termination), Targets: table.FirstBackend, ServerTimeout: policy.ServerTimeout, TunnelTimeout: policy.TunnelTimeout,
	}
	if isWildcard(v) {
		rule.Host = table.WildcardOver(v.Host)
	}
	if v.Termination == table.Plain || insecure == annotations.InsecureAllow && v.Termination.IsHTTP() {
		rule.Serves = table.Clear | table.ClearAgain
	} else {
		rule.Hides = table.Clear // so a shorter path's redirect does not apply
	}
	if v.Termination == table.Edge || v.Termination == table.Reencrypt {
		rule.Serves |= table.Secure
	}
	// A wildcard passthrough route captures the hosts of edge routes, as in the
	// stock router, but not those that have a whole re-encrypt route.
	if v.Path == "" && !v.Termination.IsHTTP() {
		rule.Serves |= table.Relay
	} else if v.Path == "" && v.Termination == table.Reencrypt && !isWildcard(v) {
		rule.Hides |= table.Relay
	}
	route := &table.Route{ID: v.ID, Termination: v.Termination, Rules: []table.Rule{rule}}
	if insecure == annotations.InsecureRedirect {
		route.Rules = append(route.Rules, table.Rule{Serves: table.Clear, Match: rule.Match, Priority: redirectRank + rule.Priority, Filters: toHTTPS})
	}
	return route
}

var toHTTPS = []table.Filter{&redirect.To{Status: 302, Scheme: "https"}}

// WithCertificate returns a copy of what [Lower] returned, which presents c, if
// that is not nil. Of a host's certificates, that of the greatest name wins.
func WithCertificate(route *table.Route, c *table.Certificate) *table.Route {
	if c == nil {
		return route
	}
	with, rule := *route, &route.Rules[0]
	with.Certificates = []table.HostCertificate{{Host: rule.Host, Priority: rule.Priority[1:], Certificate: c}}
	return &with
}
