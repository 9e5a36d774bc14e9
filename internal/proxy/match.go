package proxy

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// match finds the request's route, or says why it has none to go on with.
func (x *exchange) match() record.Cause {
	req, routes := x.Request, &x.server.routes
	req.Host = x.lower(req.Host)
	host, path := hostKey(req.Host), req.Path()

	var r *route
	if x.client.Secure {
		if identity := x.client.identity; identity != nil && !identity.Allowed {
			return record.CauseClientCertificate
		}
		if req.Version == message.HTTP2 && !x.server.config.StockALPN && routes.passthrough(host) != nil {
			return record.CauseMisdirected
		}
		r = routes.lookup(host, path, classSecure)
	} else if r = routes.lookup(host, path, classAny); r != nil && !r.servedInClear() {
		if r.redirects() {
			x.Route = r.Route
			return record.CauseRedirect
		}
		r = routes.lookup(host, path, classClear)
	}
	if r == nil {
		return record.CauseNoRoute
	}
	x.route, x.Route = r, r.Route
	return record.CauseNone
}

// hostKey returns a Host header as the index knows it.
func hostKey(host string) string { return strings.TrimSuffix(withoutPort(host), ".") }

func withoutPort(host string) string {
	i := len(host) - 1
	for i >= 0 && host[i]-'0' <= 9 {
		i--
	}
	if i >= 0 && i < len(host)-1 && host[i] == ':' {
		return host[:i]
	}
	return host
}
