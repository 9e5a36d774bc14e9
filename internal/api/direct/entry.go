package direct

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// entry is a route or a listener that has been checked. It still lacks what
// changes by itself: the text of its certificates and the addresses of its names.
type entry struct {
	at        place
	route     *routev1.Route
	targets   []target
	listener  *table.Listener
	sendProxy uint8

	certificate string
	verify      Verify
	check       Check

	err error
}

// target is an address and the field that gave it.
type target struct {
	address
	field  string
	backup bool
}

// fail keeps the entry's first fault.
func (e *entry) fail(field, format string, args ...any) {
	if e.err == nil {
		e.err = e.at.errorf(field, format, args...)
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

// entries checks s, without reading anything else.
func (s Spec) entries() ([]*entry, error) {
	var errs []error
	var names []string
	for _, c := range s.Certificates {
		switch {
		case c.Name == "":
			errs = append(errs, c.at.errorf("name", "required"))
		case slices.Contains(names, c.Name):
			errs = append(errs, c.at.errorf("name", "there is already a certificate named %q", c.Name))
		case c.Certificate == PEM{}:
			errs = append(errs, c.at.errorf("certificate", "required"))
		}
		names = append(names, c.Name)
	}

	var entries []*entry
	// claim fails the later of two entries that ask for the same thing.
	claims := map[string]*entry{}
	claim := func(e *entry, field, what string) {
		if other := claims[what]; other != nil {
			e.fail(field, "%s is already given at %s", what, other.at.origin)
		}
		claims[what] = e
	}
	relayed := map[string]bool{}
	for _, r := range s.Routes {
		e := routeEntry(r, names)
		spec := e.route.Spec
		claim(e, "host", "the route "+spec.Host+strings.TrimRight(spec.Path, "/"))
		if spec.TLS != nil {
			passthrough := spec.TLS.Termination == routev1.TLSTerminationPassthrough
			if was, seen := relayed[spec.Host]; seen && was != passthrough {
				e.fail("host", "a passthrough route cannot share its host with one that ends TLS")
			}
			relayed[spec.Host] = passthrough
		}
		entries = append(entries, e)
	}
	var bound []listenAddress
	for _, l := range s.Listeners {
		e, address := listenerEntry(l)
		if i := slices.IndexFunc(bound, address.overlaps); i >= 0 {
			e.fail("listen", "port %d is already given at %s", address.port, s.Listeners[i].at.origin)
		}
		entries, bound = append(entries, e), append(bound, address)
	}
	for _, e := range entries {
		if claim(e, "name", "the name "+e.route.Name); e.err != nil && len(errs) < maxErrors {
			errs = append(errs, e.err)
		}
	}
	return entries, errors.Join(errs...)
}

func newEntry(at place, name, fallback string) *entry {
	e := &entry{at: at, route: &routev1.Route{}}
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		e.fail("name", "%.60q is not a valid name; use lower-case letters, digits, '-' and '.'", name)
	}
	e.route.Namespace, e.route.Name = Namespace, cmp.Or(name, fallback)
	e.route.Spec.To = routev1.RouteTargetReference{Kind: "Service", Name: e.route.Name, Weight: new(int32(100))}
	e.route.Spec.WildcardPolicy = routev1.WildcardPolicyNone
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

func routeEntry(r Route, certificates []string) *entry {
	host := strings.TrimSuffix(strings.ToLower(r.Host), ".")
	parent, wildcard := strings.CutPrefix(host, "*.")
	if wildcard {
		host = "wildcard." + parent
	}
	e := newEntry(r.at, r.Name, routeName(host, r.Path))
	spec := &e.route.Spec
	if spec.Host, spec.Path = host, r.Path; wildcard {
		spec.WildcardPolicy = routev1.WildcardPolicySubdomain
	}
	switch {
	case host == "":
		e.fail("host", "a host is required")
	case strings.Contains(host, ":"):
		e.fail("host", "the host %.80q must have no scheme and no port; --http-port and --https-port set the ports", r.Host)
	case len(validation.IsDNS1123Subdomain(host)) > 0 || !hostName.MatchString(host):
		e.fail("host", "the host %.80q is not a DNS name of letters, digits, '-' and '.'", r.Host)
	case r.Path != "" && (r.Path[0] != '/' || !message.IsTarget(r.Path) || strings.ContainsAny(r.Path, "?*")):
		e.fail("path", "the path %.80q must start with / and have no blank, ?, # or *; it covers all that lies below it", r.Path)
	}

	traits := e.routeTLS(r, certificates)
	e.backend(r.Backend, traits)
	if len(r.To) == 0 {
		e.fail("to", "an address is required")
	}
	e.verify = r.Verify
	e.checkVerify("", r.Verify)
	if r.Verify != (Verify{}) && !slices.ContainsFunc(e.targets, func(t target) bool { return t.scheme == "https" }) {
		e.fail("to", "ca, serverName and insecureSkipVerify need an address that starts with https://")
	}
	return e
}

func (e *entry) routeTLS(r Route, certificates []string) annotations.Traits {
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
		return annotations.Traits{Termination: table.Plain}
	}
	tls := &routev1.TLSConfig{Termination: routev1.TLSTerminationType(termination)}
	e.route.Spec.TLS = tls
	traits := annotations.Traits{Termination: table.Edge}
	if termination == "passthrough" {
		traits.Termination = table.Passthrough
		if http = cmp.Or(http, "none"); http == "allow" {
			e.fail("http", "allow is not possible with passthrough")
		}
		if r.Path != "" {
			e.fail("path", "not possible with passthrough, which sees only the host")
		}
	}
	switch http {
	case "", "allow":
		tls.InsecureEdgeTerminationPolicy, traits.Insecure = routev1.InsecureEdgeTerminationPolicyAllow, table.InsecureAllow
	case "redirect":
		tls.InsecureEdgeTerminationPolicy, traits.Insecure = routev1.InsecureEdgeTerminationPolicyRedirect, table.InsecureRedirect
	}
	return traits
}

func listenerEntry(l Listener) (*entry, listenAddress) {
	address, err := parseListen(l.Listen)
	e := newEntry(l.at, l.Name, strings.TrimPrefix(address.String(), ":"))
	if err != nil {
		e.fail("listen", "%w", err)
	}
	e.route.Name = "tcp:" + e.route.Name
	e.listener = &table.Listener{Address: address.String(), AcceptProxy: l.AcceptProxy}
	e.sendProxy = map[string]uint8{"v1": 1, "v2": 2}[e.choice("sendProxy", l.SendProxy, "v1", "v2")]
	e.backend(l.Backend, annotations.Traits{Termination: table.TCP})
	switch m := serviceReference.FindStringSubmatch(l.Service); {
	case l.Service == "" && len(l.To) == 0:
		e.fail("to", "an address or a service is required")
	case l.Service == "":
	case m == nil:
		e.fail("service", "expected one NAMESPACE/SERVICE:PORT")
	case len(e.targets) > 0:
		e.fail("service", "cannot be given together with addresses")
	default:
		e.route.Namespace, e.route.Spec.To.Name = m[1], m[2]
		e.route.Spec.Port = &routev1.RoutePort{TargetPort: intstr.Parse(m[3])}
	}
	return e, address
}

func (e *entry) backend(b Backend, traits annotations.Traits) {
	for i, text := range slices.Concat(b.To, b.Backup) {
		t := target{field: fmt.Sprintf("to[%d]", i), backup: i >= len(b.To)}
		if t.backup {
			t.field = fmt.Sprintf("backup[%d]", i-len(b.To))
		}
		var err error
		if t.address, err = parseAddress(text); err != nil {
			e.fail(t.field, "%.80q: %w", text, err)
		} else if t.scheme != "" && !traits.Termination.IsHTTP() {
			e.fail(t.field, "%.80q: bytes are relayed as they are, so an address takes no scheme", text)
		}
		e.targets = append(e.targets, t)
	}

	e.check = b.Check
	e.checkVerify("check.", b.Check.Verify)
	switch verified := b.Check.Verify != (Verify{}); {
	case b.Check.HTTPS && !verified:
		e.fail("check.https", "needs ca, serverName or insecureSkipVerify beside it")
	case verified && !b.Check.HTTPS:
		e.fail("check", "ca, serverName and insecureSkipVerify need https: true")
	}
	e.annotate(b, traits)
}

func (e *entry) checkVerify(prefix string, v Verify) {
	if v.InsecureSkipVerify && v.CA != (PEM{}) {
		e.fail(prefix+"insecureSkipVerify", "cannot be given together with ca")
	}
	if v.ServerName != "" && !hostName.MatchString(strings.ToLower(v.ServerName)) {
		e.fail(prefix+"serverName", "%.80q is not a DNS name", v.ServerName)
	}
}

// annotate turns the fields that are short for annotations into those, and
// has the compiler's own parser judge them all.
func (e *entry) annotate(b Backend, traits annotations.Traits) {
	e.route.Annotations = map[string]string{}
	maps.Copy(e.route.Annotations, b.Annotations)
	for _, name := range slices.Sorted(maps.Keys(b.Annotations)) {
		if !strings.Contains(name, "/") {
			e.fail("annotations["+name+"]", "needs its prefix, such as haproxy.router.openshift.io/")
		}
	}
	fields := map[string]string{}
	for _, short := range []struct{ field, value, annotation string }{
		{"balance", e.choice("balance", b.Balance, "random", "roundrobin", "leastconn", "source"), "haproxy.router.openshift.io/balance"},
		{"timeout", b.Timeout, "haproxy.router.openshift.io/timeout"},
		{"check.path", b.Check.Path, "zonerouter.io/health-check-path"},
		{"check.interval", b.Check.Interval, "router.openshift.io/haproxy.health.check.interval"},
	} {
		if short.value == "" {
			continue
		}
		if _, both := b.Annotations[short.annotation]; both {
			e.fail(short.field, "is also given as the annotation %s", short.annotation)
		}
		// An annotation would take 30 for milliseconds, which few would mean.
		if isDigits(short.value) && short.field != "check.path" {
			e.fail(short.field, "%.20s needs a unit, as in %[1]ss or %[1]sms", short.value)
		}
		e.route.Annotations[short.annotation], fields[short.annotation] = short.value, short.field
	}
	for _, w := range annotations.Parse(e.route, traits, &annotations.Defaults{}).Warnings {
		if w.Kind == annotations.BadValue || w.Kind == annotations.Unknown {
			e.fail(cmp.Or(fields[w.Field], "annotations["+w.Field+"]"), "%s", strings.Replace(w.Message, " is ignored: ", ": ", 1))
		}
	}
}
