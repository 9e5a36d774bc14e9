package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	routeapi "github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/filter/canary"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// The router's own settings are those of a Route's annotations. A rule takes them from
// the annotations of its route, and then from each ConfigMap that an ExtensionRef names.

const (
	ownPrefix   = "zonerouter.io/"
	stockPrefix = "haproxy.router.openshift.io/"
	cookieName  = "router.openshift.io/cookie_name"
)

// stockKeys are the keys of a ConfigMap that stand for the stock router's annotations.
var stockKeys = []string{"balance", "timeout", "timeout-tunnel", "pod-concurrent-connections", "ip_allowlist", "set-forwarded-headers", "hsts_header"}

func ownAnnotations(all map[string]string) (own map[string]string) {
	for name, value := range all {
		if strings.HasPrefix(name, ownPrefix) || strings.HasPrefix(name, stockPrefix) {
			if own == nil {
				own = map[string]string{}
			}
			own[name] = value
		}
	}
	return own
}

// lowerSettings fills in r.settings, and returns the filters that they call for.
func (r *ruleBuilder) lowerSettings() (filters []table.Filter) {
	given := map[string]string{}
	maps.Copy(given, r.route.settings)
	referred := map[string]string{} // leads from an annotation to the field that has brought it
	for i, f := range r.in.Filters {
		if f.Type != v1.HTTPRouteFilterExtensionRef || f.ExtensionRef == nil {
			continue
		}
		field := fmt.Sprintf("%s.filters[%d]", r.field, i)
		data, fault := r.readExtension(f.ExtensionRef)
		if fault.Reason != "" {
			filters = append(filters, r.unresolvable(field, fault))
		}
		for key, value := range data {
			name := ownPrefix + key
			if slices.Contains(stockKeys, key) {
				name = stockPrefix + key
			}
			given[name], referred[name] = string(value), field
		}
	}
	sticks := r.lowerPersistence(given)
	r.settings = annotations.Parse(given, annotations.Traits{ID: r.id, Termination: r.termination, Insecure: annotations.InsecureAllow, Check: r.check()}, &r.api.Defaults)
	if !sticks {
		r.settings.Policy.Cookie = nil
	}
	own, warnings := r.lowerEveryday(given)
	for _, w := range slices.Concat(r.settings.Warnings, warnings) {
		// What an ExtensionRef asks for is applied in full, or its rule fails.
		if field := referred[w.Field]; field != "" && w.Kind != verdict.Differs && w.Kind != verdict.NoEffect {
			filters = append(filters, r.unresolvable(field, refuse(v1.RouteReasonUnsupportedValue, "%s", w)))
		} else {
			r.warn(w)
		}
	}
	return slices.Concat(filters, r.settings.Policy.Filters(r.termination), own)
}

func (r *ruleBuilder) check() (check table.Check) {
	if len(r.hosts) > 0 && isPreciseHost(string(r.hosts[0])) {
		check.RouteHost = string(r.hosts[0])
	}
	return check
}

func (r *ruleBuilder) readExtension(ref *v1.LocalObjectReference) (map[string][]byte, verdict.Refusal) {
	to := refer(r.id, &ref.Group, &ref.Kind, "", nil, ref.Name)
	if !to.is(object.ConfigMap) {
		return nil, refuse(v1.RouteReasonInvalidKind, "%s is not a ConfigMap, the only extension that the router knows", to)
	}
	found := r.refs.ConfigMap(to.Namespace, to.Name)
	if err := unreadable(found); err != nil {
		return nil, refuse(v1.RouteReasonBackendNotFound, "%s: %v", to, err)
	}
	return found.Data, verdict.Refusal{}
}

func (r *ruleBuilder) lowerEveryday(given map[string]string) ([]table.Filter, []verdict.Warning) {
	rules, faults := everyday.FromAnnotations(given)
	if rules == nil && faults == nil {
		return nil, nil
	}
	tenant := routeapi.Tenant{Refs: r.refs, Relayed: !r.termination.IsHTTP(), Backend: func(service, port string) int {
		number, _ := strconv.ParseInt(port, 10, 32) // zero for a name
		backend, fault := r.backendAt(table.ID{Namespace: r.id.Namespace, Name: service}, int32(number), port)
		if fault.Reason != "" {
			r.note(&r.unresolved, r.field, "has a setting without its backend", fault)
		}
		return r.number(cmp.Or(backend, new(r.settings.Backend)))
	}}
	filters, warnings := tenant.Filters(rules, faults)
	for i, f := range filters {
		if _, is := f.(*canary.Split); is {
			filters[i] = r.unsupported(r.field, errors.New("a canary is written with the matches and weights of rules"))
		}
	}
	return filters, warnings
}

// lowerPersistence turns sessionPersistence into the annotation of a sticky cookie.
func (r *ruleBuilder) lowerPersistence(given map[string]string) (sticks bool) {
	in := r.in.SessionPersistence
	if in == nil {
		return false
	}
	ignore := func(text string) {
		r.warn(verdict.Warning{Kind: verdict.NoEffect, Field: r.field + ".sessionPersistence", Message: text})
	}
	switch {
	case ptr.Deref(in.Type, v1.CookieBasedSessionPersistence) != v1.CookieBasedSessionPersistence:
		ignore("has no effect unless its type is Cookie")
		return false
	case in.AbsoluteTimeout != nil:
		ignore("lasts as long as the browser's session, whatever its absoluteTimeout")
	case len(r.in.BackendRefs) > 1:
		ignore("keeps a client to a pod, but not to one of the backendRefs")
	}
	if in.SessionName != nil {
		given[cookieName] = *in.SessionName
	}
	return true
}
