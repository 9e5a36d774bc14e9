package annotations

import (
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/filter/connlimit"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/filter/rewrite"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Insecure says what a TLS route does on the HTTP port.
type Insecure uint8

// The values of insecureEdgeTerminationPolicy.
const (
	InsecureNone Insecure = iota
	InsecureAllow
	InsecureRedirect
)

// Policy is what a route's annotations and header actions ask of each request.
// A feature that the route does not use is zero.
type Policy struct {
	// The timeouts are those of a [table.Rule].
	ServerTimeout, TunnelTimeout time.Duration

	Allowlist  *allowlist.List
	RateLimits *connlimit.Limits
	Forwarded  forwarded.Mode
	Rewrite    *rewrite.Prefix
	HSTS       string
	AdjustCase bool
	Cookie     *sticky.Cookie

	RequestActions, ResponseActions []headers.Action
}

// Filters returns the policy in the stock router's order.
func (p *Policy) Filters(kind table.Termination) (all []table.Filter) {
	add := func(wanted bool, filters ...table.Filter) {
		if wanted {
			all = append(all, filters...)
		}
	}
	add(p.Allowlist != nil, p.Allowlist)
	add(p.RateLimits != nil, p.RateLimits)
	add(kind.IsHTTP(), p.Forwarded.Filters()...)
	add(p.Rewrite != nil, p.Rewrite)
	add(p.HSTS != "", headers.HSTS(p.HSTS))
	add(true, headers.Filters(headers.Edits{Actions: p.RequestActions, At: filter.Edit}, headers.Edits{Actions: p.ResponseActions, At: filter.Edit})...)
	add(p.AdjustCase, headers.AdjustCase{})
	add(p.Cookie != nil, p.Cookie)
	return slices.Clone(all) // without room to spare
}
