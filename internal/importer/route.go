package importer

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/filter/basicauth"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
)

// route is a route that has no name yet.
type route struct {
	routespec.Route
	label    string
	paths    paths
	closedBy int
}

const stock = "haproxy.router.openshift.io/"

func (r *route) place(h hosts, p paths) {
	switch r.Host = []string{string(h)}; {
	case h == "":
		r.Host[0] = "*"
	case !h.isOne():
		r.Host[0] = "**" + string(h)
	}
	switch r.Path = p.text; {
	case p.exact:
		r.Match = "exact"
	case p.text == "/":
		r.Path = ""
	case !strings.HasSuffix(p.text, "/"):
		r.Match = "prefix"
	}
}

// routeOf returns what one host and path get. The clients that HAProxy refuses are left off its allowlist.
func (f *frontend) routeOf(c class) route {
	var served, refused *route
	var allowed netipx.IPSetBuilder
	for _, clients := range f.clients {
		c.client = clients.Ranges()[0].From()
		x, login := f.runWithLogin(c)
		r := f.routeFrom(x)
		if r.BasicAuth = login; x.closedBy != 0 || c.bind.guarded {
			r.closedBy = cmp.Or(x.closedBy, c.bind.line.number)
		}
		switch {
		case x.refused() || r.Allow != nil:
			refused = cmp.Or(refused, &r)
			continue
		case served == nil:
			served = &r
		case !reflect.DeepEqual(served.Route, r.Route):
			const why = "a route cannot treat clients differently by their address, so those that it names are refused"
			f.skipGuard(cmp.Or(x.byClient, &rule{line: f.head}).line, why)
			continue
		}
		if served.closedBy = cmp.Or(served.closedBy, r.closedBy); r.closedBy == 0 {
			allowed.AddSet(clients)
		}
	}
	if served == nil {
		return *refused
	}
	admitted := rangesOf(&allowed)
	allowed.Complement()
	if others := rangesOf(&allowed); len(admitted) <= len(others) {
		served.Allow = admitted
	} else if len(others) > 0 {
		served.Deny = others
	}
	return *served
}

func rangesOf(clients *netipx.IPSetBuilder) routespec.Names {
	ranges := routespec.Names{}
	all, _ := clients.IPSet() // sets hold nothing invalid
	for _, prefix := range all.Prefixes() {
		if prefix.IsSingleIP() {
			ranges = append(ranges, prefix.Addr().String())
		} else {
			ranges = append(ranges, prefix.String())
		}
	}
	return ranges
}

// runWithLogin asks for a password if that is what gets a client through.
func (f *frontend) runWithLogin(c class) (*run, *basicauth.Config) {
	anonymous := f.run(f.proxy, c)
	if anonymous.ending == nil || !anonymous.refused() {
		return anonymous, nil
	}
	for _, c.login = range f.logins {
		if x := f.run(f.proxy, c); !x.refused() {
			// write puts the users in place of the list's name.
			return x, &basicauth.Config{Users: secret.Value{Env: c.login}, Realm: anonymous.ending.name}
		}
	}
	if anonymous.ending.action == challenge {
		anonymous.close(anonymous.ending, "no one userlist lets a client through")
	}
	return anonymous, nil
}

func (f *frontend) routeFrom(x *run) route {
	r := route{label: f.name + "-denied"}
	if f.relayed {
		r.Termination = "passthrough"
	}
	switch e := x.ending; {
	case e == nil && x.refused() && x.backend != nil && f.anyCase:
		r.Allow = routespec.Names{}
	case e == nil && x.refused():
		return f.nothing()
	case e == nil:
		f.serve(&r, x)
	case e.redirect != nil:
		r.label, r.Redirect = f.name+"-redirect", e.redirect
	case e.respond != nil && (e.status < 400 || !f.anyCase):
		r.label, r.Respond = f.name+"-response", e.respond
	case e.action == deny && e.status != 403 && !f.relayed && !f.anyCase:
		r.Respond = &respond.Config{Status: e.status}
	default: // unlike a fixed response, an allowlist covers every spelling of its path
		r.Allow = routespec.Names{}
	}
	return r
}

// targetOf closes a backend that the router would refuse.
func (f *frontend) targetOf(b *proxy, port uint16) target {
	t, known := f.targets[targetKey{b, port}]
	if known {
		return t
	}
	t = f.target(b, port, f.relayed)
	trial := routespec.Route{Host: routespec.Names{"*"}, Backend: t.Backend, Verify: t.verify}
	if err := direct.Check(routespec.Spec{Routes: []routespec.Route{trial}}); err != nil {
		_, why, _ := strings.Cut(err.Error(), ": ") // it has no place
		f.skipGuard(b.head, "the router cannot use its servers: %s", why)
		t = target{guard: &b.head}
	}
	f.targets[targetKey{b, port}] = t
	return t
}

func (f *frontend) serve(r *route, x *run) {
	b, t := x.backend, f.targetOf(x.backend, x.bind.address.Port)
	if t.guard != nil {
		r.Allow, x.closedBy = routespec.Names{}, t.guard.number
		return
	}
	r.label, r.Backend, r.Verify, r.SendProxy, r.Rewrite = b.name, t.Backend, t.verify, t.sendProxy, x.rewrite
	r.Annotations = maps.Clone(t.Annotations)
	silence, tunnel := b.timeouts["server"].Duration, b.timeouts["tunnel"].Duration
	if client := f.timeouts["client"].Duration; f.relayed {
		silence = cmp.Or(tunnel, min(silence, client), silence, client)
	}
	if silence > 0 {
		r.Timeout = formatTime(silence)
	}
	if f.relayed {
		return
	}
	if tunnel > 0 {
		r.Annotations[stock+"timeout-tunnel"] = formatTime(tunnel)
	}
	if b.cookie != "" {
		r.Annotations["router.openshift.io/cookie_name"] = b.cookie
	} else {
		r.Annotations[stock+"disable_cookies"] = "true"
	}
	switch header := cmp.Or(b.forwardFor, f.forwardFor); {
	case !strings.EqualFold(header, "X-Forwarded-For"):
		if r.Annotations[stock+"set-forwarded-headers"] = "never"; header != "" {
			edit(&x.request, &rule{action: setHeader, name: header, value: "${remote_addr}"})
		}
	case b.ifNone || f.ifNone:
		r.Annotations[stock+"set-forwarded-headers"] = "if-none"
	}
	if len(x.request.Set)+len(x.request.Delete) > 0 {
		r.RequestHeaders = (*headers.RequestConfig)(&x.request)
	}
	if len(x.response.Set)+len(x.response.Delete) > 0 {
		r.ResponseHeaders = (*headers.ResponseConfig)(&x.response)
	}
}

// merge joins the routes that differ only in their listener, and then those that differ only in their host.
func merge(routes []route) []route {
	for _, field := range []func(*route) *routespec.Names{
		func(r *route) *routespec.Names { return &r.Listeners }, func(r *route) *routespec.Names { return &r.Host },
	} {
		var merged []route
		seen := map[string]int{}
		for _, r := range routes {
			rest := r
			*field(&rest) = nil
			key, _ := json.Marshal(rest.Route) // it is plain data
			if i, found := seen[string(key)]; found {
				*field(&merged[i]) = slices.Concat(*field(&merged[i]), *field(&r))
			} else {
				seen[string(key)], merged = len(merged), append(merged, r)
			}
		}
		routes = merged
	}
	return routes
}
