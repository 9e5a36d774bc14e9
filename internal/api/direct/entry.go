// Package direct lowers the routes and listeners that the operator gives the
// router directly, and keeps them up to date with the files and names that they
// refer to. They are served by the rules of Routes. Unlike a tenant's mistake,
// the operator's is an error: a [routespec.Spec] applies whole or not at all.
package direct

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/filter/rewrite"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Namespace holds the direct routes. No cluster can have one of this name.
const Namespace = "_direct"

// entry is a route or a listener that has been checked. It still lacks what
// changes by itself: the text of its certificates and the addresses of its names.
type entry struct {
	at routespec.Place
	// name is what the route's verdict says of it.
	name compile.Verdict
	// hosts are as written, and scopes are those of the listeners that a route names.
	hosts, scopes []string
	// match is empty, exact or prefix.
	match    string
	insecure annotations.Insecure
	settings annotations.Settings
	targets  []target
	listener *table.Listener
	// others are the targets of the backends that the rules name.
	rules  []*everyday.Rules
	others [][]target
	// A listener may name a service and its port, and have no targets.
	service, port string

	// wantsCookie keeps the sticky cookie even with a single address.
	wantsCookie bool
	certificate string
	verify      routespec.Verify
	check       routespec.Check

	err error
}

// target is an address and the field that gave it.
type target struct {
	address
	field           string
	backup, drained bool
	weight          uint16
}

// fail keeps the entry's first fault.
func (e *entry) fail(field, format string, args ...any) {
	if e.err == nil {
		e.err = e.at.Errorf(field, format, args...)
	}
}

// choice returns value in lower case, if that is empty or one of choices.
func (e *entry) choice(field, value string, choices ...string) string {
	lower := strings.ToLower(value)
	if lower != "" && !slices.Contains(choices, lower) {
		e.fail(field, "%.60q is not one of %s%s", value, strings.Join(choices, ", "), nearmiss.Hint(value, choices))
	}
	return lower
}

// maxErrors bounds a message about a file that is wrong throughout.
const maxErrors = 20

// Check returns the faults of a spec, each a line that starts with its place.
func Check(s routespec.Spec) error {
	_, err := entriesOf(s, &annotations.Defaults{})
	return err
}

// entriesOf checks s, without reading anything else.
func entriesOf(s routespec.Spec, defaults *annotations.Defaults) ([]*entry, error) {
	var errs []error
	var names []string
	for _, c := range s.Certificates {
		switch {
		case c.Name == "":
			errs = append(errs, c.At().Errorf("name", "required"))
		case slices.Contains(names, c.Name):
			errs = append(errs, c.At().Errorf("name", "there is already a certificate named %q", c.Name))
		case c.Certificate == routespec.PEM{}:
			errs = append(errs, c.At().Errorf("certificate", "required"))
		}
		names = append(names, c.Name)
	}

	var entries []*entry
	// claim fails the later of two entries that ask for the same thing.
	claims := map[string]*entry{}
	claim := func(e *entry, field, what string) {
		if other := claims[what]; other != nil {
			e.fail(field, "%s is already given at %s", strings.TrimSpace(what), other.at.Origin)
		}
		claims[what] = e
	}
	var bound []routespec.ListenAddress
	var listeners []*entry
	for _, l := range s.Listeners {
		e, address := listenerEntry(l, defaults)
		if i := slices.IndexFunc(bound, address.Overlaps); i >= 0 {
			e.fail("listen", "port %d is already given at %s", address.Port, s.Listeners[i].At().Origin)
		}
		listeners, bound = append(listeners, e), append(bound, address)
	}
	relayed := map[string]bool{}
	for _, r := range s.Routes {
		e := routeEntry(r, names, defaults)
		e.attach(r.Listeners, listeners)
		for _, scope := range e.scopes {
			for _, host := range e.hosts {
				host = strings.TrimSpace(scope + " " + strings.Replace(host, "**", "*", 1))
				if e.match != "exact" {
					claim(e, "host", "the route "+host+r.Path+" ") // by segments and by prefix, both would match
				}
				if claim(e, "host", "the route "+host+e.pathKey()); e.name.Termination == table.Plain {
					continue
				}
				passthrough := e.name.Termination == table.Passthrough
				if was, seen := relayed[host]; seen && was != passthrough {
					e.fail("host", "a passthrough route cannot share its host with one that ends TLS")
				}
				relayed[host] = passthrough
			}
		}
		entries = append(entries, e)
	}
	entries = append(entries, listeners...)
	for _, e := range entries {
		if claim(e, "name", "the name "+e.name.ID.Name); e.err != nil && len(errs) < maxErrors {
			errs = append(errs, e.err)
		}
	}
	return entries, errors.Join(errs...)
}

func newEntry(at routespec.Place, name, fallback string) *entry {
	e := &entry{at: at, name: compile.Verdict{ID: table.ID{Namespace: Namespace, Name: cmp.Or(name, fallback)}, Origin: at.Origin, Direct: true}}
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		e.fail("name", "%.60q is not a valid name; use lower-case letters, digits, '-' and '.'", name)
	}
	return e
}

var unusual = regexp.MustCompile(`[^a-zA-Z0-9./-]`)

// routeName is fit for a label, a log line and a URL, and differs for each path.
func routeName(host, path string) string {
	path = strings.TrimRight(path, "/")
	if unusual.MatchString(path) {
		path = fmt.Sprintf("%s-%08x", unusual.ReplaceAllString(path, "-"), crc32.ChecksumIEEE([]byte(path)))
	}
	return host + strings.ReplaceAll(path, "/", "_")
}

// anyHost is the host of a route that takes what no other does.
const anyHost = "*"

// as returns the route's verdict as if it had only that host.
func (e *entry) as(host string) *compile.Verdict {
	v := e.name
	if v.Host, v.Wildcard = host, strings.HasPrefix(host, "*.") || isDeep(host); v.Wildcard {
		v.Host = "wildcard" + strings.TrimLeft(host, "*")
	}
	return &v
}

// isDeep reports whether a host is a wildcard for any number of labels.
func isDeep(host string) bool { return strings.HasPrefix(host, "**.") }

// pathKey is the same for two routes that take the same paths.
func (e *entry) pathKey() string {
	switch e.match {
	case "exact":
		return e.name.Path + "$"
	case "prefix":
		return e.name.Path + "*"
	}
	return strings.TrimRight(e.name.Path, "/")
}

// attach gives a route the scopes of the listeners that it names.
func (e *entry) attach(names []string, listeners []*entry) {
	var known []string
	for _, l := range listeners {
		if l.listener.Protocol == table.ProtocolTCP {
			continue
		}
		if known = append(known, l.service); slices.Contains(names, l.service) {
			l.listener.Scope = l.listener.Address
			e.scopes = append(e.scopes, l.listener.Scope)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			e.fail("listeners", "no HTTP or HTTPS listener is named %.60q%s", name, nearmiss.Hint(name, known))
		}
	}
	if len(names) == 0 {
		e.scopes = []string{""}
	}
}

func routeEntry(r routespec.Route, certificates []string, defaults *annotations.Defaults) *entry {
	e := newEntry(r.At(), r.Name, "")
	e.name.Path = r.Path
	for _, given := range r.Host {
		host := strings.TrimSuffix(strings.ToLower(given), ".")
		switch name := e.as(host).Host; {
		case host == anyHost:
		case strings.Contains(host, ":"):
			e.fail("host", "the host %.80q must have no scheme and no port; --http-port and --https-port set the ports", given)
		case len(validation.IsDNS1123Subdomain(name)) > 0 || !hostName.MatchString(name):
			e.fail("host", "the host %.80q is not a DNS name of letters, digits, '-' and '.'", given)
		}
		e.hosts = append(e.hosts, host)
	}
	switch {
	case len(e.hosts) == 0:
		e.fail("host", "a host is required")
		e.hosts = []string{""}
	case r.Path != "" && (r.Path[0] != '/' || !message.IsTarget(r.Path) || strings.ContainsAny(r.Path, "?*")):
		e.fail("path", "the path %.80q must start with / and have no blank, ?, # or *; it covers all that lies below it", r.Path)
	}
	if e.match = strings.TrimPrefix(e.choice("match", r.Match, "segments", "prefix", "exact"), "segments"); e.match != "" && r.Path == "" {
		e.fail("match", "needs a path")
	}
	if e.name = *e.as(e.hosts[0]); len(e.hosts) > 1 || isDeep(e.hosts[0]) {
		e.name.Hosts = e.hosts
	}
	fallback := routeName(strings.Replace(e.name.Host, anyHost, "any", 1), r.Path)
	if e.match != "" {
		fallback += "." + e.match
	}
	e.service = cmp.Or(r.Name, strings.Join(append(slices.Clone(r.Listeners), fallback), "."))
	e.name.ID.Name = e.service

	e.routeTLS(r, certificates)
	e.backend(r.Backend, defaults)
	if rewrite := key(e, r.Backend, "rewrite", r.Rewrite, "haproxy.router.openshift.io/rewrite-target", e.parseRewrite); rewrite != nil {
		e.settings.Policy.Rewrite = rewrite
	}
	e.readRules(r.Rules, r.Annotations)
	e.sendProxy(r.SendProxy)
	if len(r.To) == 0 && !e.admitsNobody() && !slices.ContainsFunc(e.rules, (*everyday.Rules).Answers) {
		e.fail("to", "an address is required")
	}
	e.verify = r.Verify
	e.checkVerify("", r.Verify)
	if r.Verify != (routespec.Verify{}) && !slices.ContainsFunc(e.allTargets(), func(t target) bool { return t.scheme == "https" }) {
		e.fail("to", "ca, serverName and insecureSkipVerify need an address that starts with https://")
	}
	return e
}

// parseRewrite joins by whole segments, and has none of the annotation's escapes.
func (e *entry) parseRewrite(text string) (*rewrite.Prefix, error) {
	if text[0] != '/' || !message.IsTarget(text) || strings.Contains(text, "?") || !e.name.Termination.IsHTTP() {
		return nil, errors.New("expected a path that starts with /, on a route that is not passthrough")
	}
	return &rewrite.Prefix{Path: strings.TrimRight(e.name.Path, "/"), Parts: []string{text, ""}, TrimSlash: strings.HasSuffix(text, "/")}, nil
}

func (e *entry) routeTLS(r routespec.Route, certificates []string) {
	termination := cmp.Or(e.choice("termination", r.Termination, "edge", "passthrough", "none"), "edge")
	http := e.choice("http", r.HTTP, "allow", "redirect", "none")
	switch e.certificate = r.Certificate; {
	case r.Certificate == "":
	case termination != "edge":
		e.fail("certificate", "needs the termination edge")
	case len(r.Certificate) > 253:
		e.fail("certificate", "expected the name of one of certificates")
	case !slices.Contains(certificates, r.Certificate):
		e.fail("certificate", "none of certificates is named %q%s", r.Certificate, nearmiss.Hint(r.Certificate, certificates))
	}
	if termination == "none" {
		if http != "" && http != "allow" {
			e.fail("http", "with the termination none, only the HTTP port can serve the route")
		}
		return
	}
	e.name.Termination = table.Edge
	if termination == "passthrough" {
		e.name.Termination = table.Passthrough
		if http = cmp.Or(http, "none"); http == "allow" {
			e.fail("http", "allow is not possible with passthrough")
		}
		if r.Path != "" {
			e.fail("path", "not possible with passthrough, which sees only the host")
		}
	}
	e.insecure = map[string]annotations.Insecure{"allow": annotations.InsecureAllow, "redirect": annotations.InsecureRedirect}[cmp.Or(http, "allow")]
}

func listenerEntry(l routespec.Listener, defaults *annotations.Defaults) (*entry, routespec.ListenAddress) {
	address, err := routespec.ParseListen(l.Listen)
	e := newEntry(l.At(), l.Name, strings.TrimPrefix(address.String(), ":"))
	if err != nil {
		e.fail("listen", "%w", err)
	}
	e.service = e.name.ID.Name
	e.name.ID.Name, e.name.Termination = "tcp:"+e.service, table.TCP
	e.listener = &table.Listener{Address: address.String(), Protocol: table.ProtocolTCP, Scope: address.String(), AcceptProxy: l.AcceptProxy}
	if protocol := e.choice("protocol", l.Protocol, "tcp", "http", "https"); protocol == "http" || protocol == "https" {
		e.name.ID.Name, e.name.Termination, e.listener.Protocol, e.listener.Scope = protocol+":"+e.service, table.Plain, table.ProtocolHTTP, ""
		if protocol == "https" {
			e.name.Termination, e.listener.Protocol = table.Edge, table.ProtocolTLS
		}
		if !reflect.ValueOf(l.Backend).IsZero() || l.Service != "" || l.SendProxy != "" {
			e.fail("protocol", "an %s listener has only name, listen and acceptProxy; its routes have the rest", strings.ToUpper(protocol))
		}
		return e, address
	}
	e.backend(l.Backend, defaults)
	e.readRules(everyday.Rules{}, l.Annotations)
	e.sendProxy(l.SendProxy)
	switch m := serviceReference.FindStringSubmatch(l.Service); {
	case l.Service == "" && len(l.To) == 0:
		e.fail("to", "an address or a service is required")
	case l.Service == "":
	case m == nil:
		e.fail("service", "expected one NAMESPACE/SERVICE:PORT")
	case len(e.targets) > 0:
		e.fail("service", "cannot be given together with addresses")
	default:
		e.name.ID.Namespace, e.service, e.port = m[1], m[2], m[3]
	}
	return e, address
}
