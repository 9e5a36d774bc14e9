package proxy

import (
	"net/url"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/spelling"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// match finds the request's rule, or says why it has none to go on with.
func (x *exchange) match() record.Cause {
	req, in := x.Request, x.client.scope.indexes.Load()
	req.Host = x.Lower(req.Host)
	host, path := hostKey(req.Host), req.Path()

	switch {
	case x.client.BySite:
		return x.matchInSite(host, path)
	case !x.client.Secure:
	case x.Identity != nil && !x.Identity.Allowed:
		return record.CauseClientCertificate
	case (req.Version == message.HTTP3 || req.Version == message.HTTP2 && !x.server.config.StockALPN) && x.client.scope.relayed(host) != nil:
		return record.CauseMisdirected
	}
	r := in.findOnPort(x.client.Secure, host, path, req)
	if r != nil && r.normalised && !spelling.Plain(path) {
		r = in.findOnPort(x.client.Secure, host, spelling.Clean(path), req)
	}
	if x.rule = r; r == nil {
		return record.CauseNoRoute
	}
	return record.CauseNone
}

// findOnPort returns a request's rule on the HTTP or the HTTPS port.
func (in *indexes) findOnPort(secure bool, host, path string, req *message.Request) *rule {
	if secure {
		return in.find(table.Secure, host, path, req)
	}
	r := in.find(table.Clear, host, path, req)
	if r != nil && r.serves&table.Clear == 0 {
		return in.find(table.ClearAgain, host, path, req)
	}
	return r
}

// unmatched is the outcome of a request that has no rule to go on with.
func (x *exchange) unmatched(cause record.Cause) filter.Outcome {
	switch {
	case cause != record.CauseNoRoute || !x.client.BySite:
		return filter.Outcome{Cause: cause, Status: statusFor(cause)}
	case x.client.scope.sites.Load() == nil:
		// The connection has outlived its listener. A new one may find a successor.
		return filter.Outcome{Cause: cause}
	}
	return filter.Outcome{Cause: cause, Status: 404}
}

// overdue reports whether the exchange has outlasted its rule's timeout.
func (x *exchange) overdue() bool {
	return x.rule.Timeout > 0 && netio.Now().Sub(x.Start) >= x.rule.Timeout
}

// hostKey returns a Host header as the index knows it.
func hostKey(host string) string { return strings.TrimSuffix(message.WithoutPort(host), ".") }

// holds reports whether a request meets all conditions.
func holds(conditions []table.Condition, path string, req *message.Request) bool {
	for i := range conditions {
		c := &conditions[i]
		value, found := path, true
		switch c.Of {
		case table.PartMethod:
			value = req.Method
		case table.PartHeader:
			if value = req.Host; c.Name != "host" {
				value, found = req.Fields.Last(c.Name)
			}
		case table.PartQuery:
			_, query, _ := strings.Cut(req.Target, "?")
			if value, found = pairValue(query, "&", c.Name); strings.ContainsAny(value, "%+") {
				value, _ = url.QueryUnescape(value) // a malformed one is empty
			}
		case table.PartCookie:
			found = slices.ContainsFunc(req.Fields, func(f message.Field) (found bool) {
				if f.Name == "cookie" {
					value, found = pairValue(f.Value, ";", c.Name)
				}
				return found
			})
		}
		if c.Prefix {
			value = value[:min(len(value), len(c.Value))]
		}
		if !found || c.Pattern == nil && value != c.Value || c.Pattern != nil && !c.Pattern.MatchString(value) {
			return false
		}
	}
	return true
}

// pairValue returns the first value of that name in a list of name=value.
func pairValue(list, separator, name string) (string, bool) {
	for pair := range strings.SplitSeq(list, separator) {
		if key, value, _ := strings.Cut(message.TrimBlanks(pair), "="); key == name {
			return value, true
		}
	}
	return "", false
}
