package importer

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
)

// maxSteps bounds the work, counted in rules that are tried. Other work is priced in the same steps.
const maxSteps, stepsPerLine, stepsPerClass = 500_000_000, 500, 1000

var errTooLarge = errors.New("it has too many combinations of ports, hosts, paths and addresses; import its frontends one by one")

// errRefused is a fault of this package.
var errRefused = errors.New("the router would refuse the result")

// statsPort is the router's default.
const statsPort = 1936

// frontend is a proxy whose binds are being converted.
type frontend struct {
	*importer
	*proxy
	divisions
	// relayed means that the bytes are not read as HTTP, and byName that they start with a ClientHello.
	relayed, byName bool
	ruleCount       int
	targets         map[targetKey]target
}

type targetKey struct {
	backend *proxy
	port    uint16
}

func (im *importer) convert() error {
	for _, p := range im.proxies {
		p.binds = joinFamilies(p.binds)
	}
	for _, p := range im.proxies {
		if p.isFrontend && !p.disabled {
			if err := im.convertFrontend(p); err != nil {
				return err
			}
		}
	}
	for _, p := range im.proxies {
		if !p.used && !p.isFrontend {
			im.skip(p.head, "no route leads to it, so it is left out")
		}
	}
	im.shareTimeouts()
	if len(im.spec.Listeners) == 0 {
		// Without routes, a router would look for a cluster.
		im.settings["source"], im.settings["httpPort"], im.settings["httpsPort"] = "standalone", "off", "off"
	}
	if err := direct.Check(im.spec); err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return nil
}

// reach returns the rules of a frontend and of its backends, and whether all of these are for HTTP.
func (im *importer) reach(p *proxy) (rules []*rule, allHTTP bool) {
	rules = slices.Concat(p.rules[:]...)
	seen := map[*proxy]bool{}
	allHTTP = !p.isBackend
	for _, r := range append(slices.Clone(p.rules[onSwitch]), p.defaultBackend) {
		if r == nil || r.action != useBackend {
			continue
		}
		if b := im.backends[r.name]; b == nil {
			im.skip(r.line, "there is no backend %.40q", r.name)
		} else if !seen[b] {
			seen[b], allHTTP = true, allHTTP && b.http
			rules = append(rules, slices.Concat(b.rules[:]...)...)
		}
	}
	return rules, allHTTP && len(seen) > 0
}

func (im *importer) convertFrontend(p *proxy) (err error) {
	rules, allHTTP := im.reach(p)
	if p.stats != nil && len(p.servers)+len(p.rules[onSwitch]) == 0 && p.defaultBackend == nil {
		im.skip(p.head, "it serves only statistics, and is left out whole")
		return nil
	}
	f := &frontend{importer: im, proxy: p, relayed: !p.http && !allHTTP, ruleCount: len(rules), targets: map[targetKey]target{}}
	for _, r := range rules {
		for t := range r.condition.tests {
			f.byName = f.byName || f.relayed && t.subject == ofHello
			f.ruleCount += len(t.patterns)
		}
	}
	if f.divisions, err = im.divide(rules, f.relayed); err != nil {
		return err
	}
	if f.relayed && !f.byName {
		f.hosts = f.hosts[:1]
	}
	var routes []route
	for _, b := range p.binds {
		more, err := f.convertBind(b)
		if err != nil {
			return err
		}
		routes = append(routes, more...)
	}
	for _, r := range merge(routes) {
		r.Name = uniqueName(r.label, im.isTaken)
		im.spec.Routes, im.closedBy[r.Name] = append(im.spec.Routes, r.Route), r.closedBy
	}
	return nil
}

// isTaken reports whether a route or a listener has that name.
func (im *importer) isTaken(name string) bool {
	_, taken := im.closedBy[name]
	return taken
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func uniqueName(text string, taken func(string) bool) string {
	base := cmp.Or(strings.Trim(fmt.Sprintf("%.50s", notInName.ReplaceAllString(strings.ToLower(text), "-")), "-"), "unnamed")
	name := base
	for n := 2; taken(name); n++ {
		name = base + "-" + strconv.Itoa(n)
	}
	return name
}

// convertBind adds a listener, and returns its routes.
func (f *frontend) convertBind(b *bind) ([]route, error) {
	if f.relayed && b.ssl {
		f.skip(b.line, "the router ends TLS only for HTTP, so the port is not opened")
		return nil, nil
	}
	if slices.ContainsFunc(f.spec.Listeners, func(l routespec.Listener) bool {
		other, _ := routespec.ParseListen(l.Listen) // it was written below
		return other.Overlaps(b.address)
	}) {
		f.skip(b.line, "port %d is already open", b.address.Port)
		return nil, nil
	}
	if f.steps += len(f.hosts) * len(f.paths) * len(f.clients) * (f.ruleCount + stepsPerClass); f.steps > maxSteps {
		return nil, errTooLarge
	}
	l := routespec.Listener{Name: f.name, Listen: strings.TrimPrefix(b.address.String(), ":"), Protocol: "http", AcceptProxy: b.acceptProxy}
	if port := strconv.Itoa(int(b.address.Port)); !strings.HasSuffix(f.name, port) {
		l.Name += "-" + port
	}
	l.Name = uniqueName(l.Name, f.isTaken)
	routes := f.routesOf(b)
	f.closedBy[l.Name] = 0
	switch {
	case f.relayed && !f.byName && (routes == nil || routes[0].To == nil):
		f.skip(b.line, "it leads to no server, so the port is not opened")
		return nil, nil
	case f.relayed && !f.byName:
		l.Protocol, l.Backend, l.SendProxy, f.closedBy[l.Name] = "", routes[0].Backend, routes[0].SendProxy, routes[0].closedBy
		routes = nil
	case routes == nil: // a listener that no route names would serve the router's own routes
		routes = []route{f.nothing()}
		routes[0].place("", paths{text: "/"})
		fallthrough
	default:
		if b.ssl || f.relayed {
			l.Protocol = "https"
		}
	}
	if b.ssl {
		f.addCertificates(b)
	}
	if b.address.Port == statsPort {
		f.settings["statsPort"] = "off"
		f.skip(b.line, "this is the router's stats port, which is turned off; give statsPort another")
	}
	for i := range routes {
		routes[i].Listeners = routespec.Names{l.Name}
	}
	f.used, f.spec.Listeners = true, append(f.spec.Listeners, l)
	return routes, nil
}

// routesOf writes a route for each class that the routes before it would treat wrongly.
func (f *frontend) routesOf(b *bind) (routes []route) {
	c := class{bind: b, relayed: f.relayed, unknown: 1<<ofHello | 1<<isHello}
	if f.relayed {
		if c.unknown |= 1<<ofHost | 1<<ofPath | 1<<ofLogin | 1<<isHTTP; f.byName {
			c.unknown &^= 1<<ofHello | 1<<isHello
		}
	}
	written := map[hosts][]route{}
	for _, c.host = range f.hosts {
		for _, c.path = range f.paths {
			r, inherited := f.routeOf(c), f.nothing()
			if found := lookUp(written, c.host, c.path); found != nil {
				inherited = *found
			}
			// The effect of a rewrite depends on the path of its route.
			if !reflect.DeepEqual(r.Route, inherited.Route) || r.Rewrite != "" && inherited.paths != c.path {
				r.paths = c.path
				written[c.host] = append(written[c.host], r)
				r.place(c.host, c.path)
				routes = append(routes, r)
			}
		}
	}
	return routes
}

// nothing is what a request gets that has no backend, as it does without a route.
func (f *frontend) nothing() route {
	r := route{label: f.name + "-unserved"}
	if f.relayed {
		r.Termination, r.Allow = "passthrough", routespec.Names{}
	} else {
		r.Respond = &respond.Config{Status: 503}
	}
	return r
}

// lookUp matches as the router does: the closest host that has a fitting path, and its longest.
func lookUp(written map[hosts][]route, host hosts, path paths) *route {
	for {
		for i, r := range slices.Backward(written[host]) {
			if !r.paths.exact && strings.HasPrefix(path.text, r.paths.text) || r.paths == path {
				return &written[host][i]
			}
		}
		if host == "" {
			return nil
		}
		if i := strings.IndexByte(string(host[1:]), '.'); i >= 0 {
			host = host[i+1:]
		} else {
			host = ""
		}
	}
}
