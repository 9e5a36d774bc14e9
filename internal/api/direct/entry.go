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
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Namespace holds the direct routes. No cluster can have one of this name.
const Namespace = "_direct"

// entry is a route or a listener that has been checked. It still lacks what
// changes by itself: the text of its certificates and the addresses of its names.
type entry struct {
	at routespec.Place
	// name is what the route's verdict says of it.
	name     compile.Verdict
	insecure annotations.Insecure
	settings annotations.Settings
	targets  []target
	listener *table.Listener
	// others are the targets of the backends that the rules name.
	rules  []*everyday.Rules
	others [][]target
	// A listener may name a service and its port, and have no targets.
	service, port string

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
			e.fail(field, "%s is already given at %s", what, other.at.Origin)
		}
		claims[what] = e
	}
	relayed := map[string]bool{}
	for _, r := range s.Routes {
		e := routeEntry(r, names, defaults)
		spec := &e.name
		claim(e, "host", "the route "+spec.Host+strings.TrimRight(spec.Path, "/"))
		if spec.Termination != table.Plain {
			passthrough := spec.Termination == table.Passthrough
			if was, seen := relayed[spec.Host]; seen && was != passthrough {
				e.fail("host", "a passthrough route cannot share its host with one that ends TLS")
			}
			relayed[spec.Host] = passthrough
		}
		entries = append(entries, e)
	}
	var bound []routespec.ListenAddress
	for _, l := range s.Listeners {
		e, address := listenerEntry(l, defaults)
		if i := slices.IndexFunc(bound, address.Overlaps); i >= 0 {
			e.fail("listen", "port %d is already given at %s", address.Port, s.Listeners[i].At().Origin)
		}
		entries, bound = append(entries, e), append(bound, address)
	}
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

func routeEntry(r routespec.Route, certificates []string, defaults *annotations.Defaults) *entry {
	host := strings.TrimSuffix(strings.ToLower(r.Host), ".")
	parent, wildcard := strings.CutPrefix(host, "*.")
	if wildcard {
		host = "wildcard." + parent
	}
	e := newEntry(r.At(), r.Name, routeName(host, r.Path))
	e.name.Host, e.name.Path, e.name.Wildcard, e.service = host, r.Path, wildcard, e.name.ID.Name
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

	e.routeTLS(r, certificates)
	e.backend(r.Backend, defaults)
	e.readRules(r.Rules, r.Annotations)
	if len(r.To) == 0 && !slices.ContainsFunc(e.rules, (*everyday.Rules).Answers) {
		e.fail("to", "an address is required")
	}
	e.verify = r.Verify
	e.checkVerify("", r.Verify)
	if r.Verify != (routespec.Verify{}) && !slices.ContainsFunc(e.allTargets(), func(t target) bool { return t.scheme == "https" }) {
		e.fail("to", "ca, serverName and insecureSkipVerify need an address that starts with https://")
	}
	return e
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
	e.backend(l.Backend, defaults)
	e.readRules(everyday.Rules{}, l.Annotations)
	e.settings.Backend.SendProxy = map[string]uint8{"v1": 1, "v2": 2}[e.choice("sendProxy", l.SendProxy, "v1", "v2")]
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

func (e *entry) backend(b routespec.Backend, defaults *annotations.Defaults) {
	for i, given := range slices.Concat(b.To, b.Backup) {
		text := given.Address
		t := target{field: fmt.Sprintf("to[%d]", i), backup: i >= len(b.To)}
		if t.backup {
			t.field = fmt.Sprintf("backup[%d]", i-len(b.To))
		}
		var err error
		if t.address, err = parseAddress(text); err != nil {
			e.fail(t.field, "%.80q: %w", text, err)
		} else if t.scheme != "" && !e.name.Termination.IsHTTP() {
			e.fail(t.field, "%.80q: bytes are relayed as they are, so an address takes no scheme", text)
		}
		if t.drained = given.Drained; given.Weight != nil {
			if t.weight, t.drained = *given.Weight, t.drained || *given.Weight == 0; t.weight > 256 {
				e.fail(t.field+".weight", "expected 0 to 256")
			}
		}
		e.targets = append(e.targets, t)
	}

	e.check = b.Check
	e.checkVerify("check.", b.Check.Verify)
	switch verified := b.Check.Verify != (routespec.Verify{}); {
	case b.Check.HTTPS && !verified:
		e.fail("check.https", "needs ca, serverName or insecureSkipVerify beside it")
	case verified && !b.Check.HTTPS:
		e.fail("check", "ca, serverName and insecureSkipVerify need https: true")
	}
	e.readSettings(b, defaults)
}

func (e *entry) checkVerify(prefix string, v routespec.Verify) {
	if v.InsecureSkipVerify && v.CA != (routespec.PEM{}) {
		e.fail(prefix+"insecureSkipVerify", "cannot be given together with ca")
	}
	if v.ServerName != "" && !hostName.MatchString(strings.ToLower(v.ServerName)) {
		e.fail(prefix+"serverName", "%.80q is not a DNS name", v.ServerName)
	}
}

// readSettings reads the annotations, and the keys that stand in for some of them.
func (e *entry) readSettings(b routespec.Backend, defaults *annotations.Defaults) {
	for _, name := range slices.Sorted(maps.Keys(b.Annotations)) {
		if !strings.Contains(name, "/") {
			e.fail("annotations["+name+"]", "needs its prefix, such as haproxy.router.openshift.io/")
		}
	}
	t := annotations.Traits{ID: e.name.ID, Path: e.name.Path, Termination: e.name.Termination, Insecure: e.insecure}
	if balance := e.choice("balance", b.Balance, "random", "roundrobin", "leastconn", "source"); balance != "" {
		t.Algorithm = new(key(e, b, "balance", balance, "haproxy.router.openshift.io/balance", grammar.Algorithm))
	}
	t.Timeout = key(e, b, "timeout", b.Timeout, "haproxy.router.openshift.io/timeout", grammar.TimeWithUnit)
	t.Check = table.Check{
		Path:      key(e, b, "check.path", b.Check.Path, "zonerouter.io/health-check-path", grammar.ProbePath),
		Interval:  key(e, b, "check.interval", b.Check.Interval, "router.openshift.io/haproxy.health.check.interval", grammar.TimeWithUnit),
		Host:      key(e, b, "check.host", b.Check.Host, "zonerouter.io/health-check-host", grammar.ProbeHost),
		Rise:      key(e, b, "check.rise", string(b.Check.Rise), "zonerouter.io/health-check-rise", grammar.ProbeCount),
		Fall:      key(e, b, "check.fall", string(b.Check.Fall), "zonerouter.io/health-check-fall", grammar.ProbeCount),
		RouteHost: e.name.Host,
		Port:      b.Check.Port, Always: b.Check.Port != 0 || b.Check.HTTPS,
	}
	own := *defaults
	if own.Forwarded == forwarded.Append {
		own.Forwarded = forwarded.ByTrust
	}
	e.settings = annotations.Parse(b.Annotations, t, &own)
	e.name.Warnings = e.settings.Warnings
	for _, w := range e.name.Warnings {
		if w.Kind == verdict.BadValue || w.Kind == verdict.Unknown {
			e.fail("annotations["+w.Field+"]", "%s", strings.Replace(w.Message, " is ignored: ", ": ", 1))
		}
	}
}

// key parses the text of a key that stands in for an annotation. Without text it gives zero.
func key[T any](e *entry, b routespec.Backend, field, text, annotation string, parse func(string) (T, error)) (value T) {
	if text == "" {
		return value
	}
	if _, both := b.Annotations[annotation]; both {
		e.fail(field, "is also given as the annotation %s", annotation)
	}
	value, err := parse(text)
	if err != nil {
		e.fail(field, "%.80q: %w", text, err)
	}
	return value
}
