package direct

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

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
	if b.Allow != nil || len(b.Deny) > 0 {
		e.readClients(b.Allow, b.Deny)
	}
}

// readClients makes one allowlist of both keys.
func (e *entry) readClients(allow, deny routespec.Names) {
	prefixes := func(field string, names routespec.Names) []netip.Prefix {
		list, skipped := grammar.Allowlist(strings.Join(names, " "))
		if len(skipped) > 0 {
			e.fail(field, "%.60q is no address or range", skipped[0])
		} else if names != nil && e.settings.Policy.Allowlist != nil {
			e.fail(field, "cannot be given together with an allowlist among the annotations")
		}
		return cmp.Or(list, new(allowlist.List)).Prefixes
	}
	allowed, denied := prefixes("allow", allow), prefixes("deny", deny)
	var written string
	if len(denied) > 0 {
		if written = fmt.Sprintf("deny %.200s", strings.Join(deny, " ")); allow != nil {
			written = fmt.Sprintf("allow %.200s, %s", strings.Join(allow, " "), written)
		}
		var rest netipx.IPSetBuilder
		for _, p := range allowed {
			rest.AddPrefix(p)
		}
		if allow == nil {
			rest.Complement()
		}
		for _, p := range denied {
			rest.RemovePrefix(p)
		}
		set, _ := rest.IPSet() // every prefix is valid
		allowed = set.Prefixes()
	}
	e.settings.Policy.Allowlist = &allowlist.List{Prefixes: allowed, Status: 403, Written: written}
}

func (e *entry) admitsNobody() bool {
	list := e.settings.Policy.Allowlist
	return list != nil && len(list.Prefixes) == 0
}

func (e *entry) sendProxy(version string) {
	e.settings.Backend.SendProxy = map[string]uint8{"v1": 1, "v2": 2}[e.choice("sendProxy", version, "v1", "v2")]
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
		RouteHost: strings.Replace(e.name.Host, anyHost, "localhost", 1),
		Port:      b.Check.Port, Always: b.Check.Port != 0 || b.Check.HTTPS,
	}
	own := *defaults
	if own.Forwarded == forwarded.Append {
		own.Forwarded = forwarded.ByTrust
	}
	e.settings = annotations.Parse(b.Annotations, t, &own)
	e.name.Warnings = e.settings.Warnings
	e.wantsCookie = b.Annotations["router.openshift.io/cookie_name"] != ""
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
