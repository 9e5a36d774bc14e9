package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
)

// This file describes the kinds whose rules each have matches, filters and backends of their own.

// maxRules bounds those of one route that are listed.
const maxRules = 64

// distinctRules returns only, if that is given, and else the route's rules without
// the copies that further listeners have.
func distinctRules(route *table.Route, only *table.Rule) (rules []*table.Rule) {
	if only != nil {
		return []*table.Rule{only}
	}
	seen := map[string]bool{}
	for i := 0; i < len(route.Rules) && len(rules) < maxRules; i++ {
		rule := &route.Rules[i]
		if key := fmt.Sprint(describeMatch(rule), len(rule.Targets)); !seen[key] && rule.Serves != 0 {
			seen[key], rules = true, append(rules, rule)
		}
	}
	return rules
}

func rulePolicies(route *table.Route, backends []*table.Backend, rules []*table.Rule) []Policy {
	var l policyList
	for _, rule := range rules {
		l.add("rule", "%s", describeMatch(rule))
		l.addFilters(rule.Filters)
		for _, target := range rule.Targets {
			if len(rule.Targets) > 1 {
				l.add("share", "%d of %d", target.Weight, totalWeight(rule))
			}
			if l.addFilters(target.Filters); target.Backend < len(backends) && len(backends[target.Backend].Services) > 0 {
				l.addBackend(backends[target.Backend])
			}
		}
		if len(rule.Targets) > 0 {
			l.addTimeouts(route, rule)
		}
	}
	return l
}

func totalWeight(rule *table.Rule) (total int) {
	for _, target := range rule.Targets {
		total += target.Weight
	}
	return total
}

// describeMatch leaves out the value of a header that may be a credential.
func describeMatch(rule *table.Rule) string {
	facts := []string{describeHost(rule.Host)}
	switch {
	case rule.Serves&table.Relay != 0 || rule.PathKind == table.PathByCondition:
	case rule.PathKind == table.PathExact:
		facts = append(facts, "path "+rule.Path)
	default:
		facts = append(facts, "path "+cmp.Or(rule.Path, "/")+" and below")
	}
	for _, c := range rule.Conditions {
		part := [...]string{
			table.PartPath: "path", table.PartMethod: "method", table.PartHeader: "header", table.PartQuery: "parameter", table.PartCookie: "cookie",
		}[c.Of]
		verb, value := "is", c.Value
		if c.Pattern != nil {
			verb, value = "matches", cmp.Or(value, c.Pattern.String())
		} else if c.Prefix {
			verb = "starts with"
		}
		if c.Name != "" {
			part, value = part+" "+c.Name, redact(strings.ToLower(c.Name), value)
		}
		facts = append(facts, part+" "+verb+" "+value)
	}
	return strings.Join(facts, ", ")
}

func describeHost(host string) string {
	if host == table.AnyHost {
		return "any host"
	}
	return host
}

// endpointsOf returns the pods of the rules, with the shares that they would have if each rule got as many requests.
func endpointsOf(backends []*upstream.Backend, rules []*table.Rule) (all []upstream.EndpointStatus) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(rule *table.Rule) bool { return len(rule.Targets) == 0 })
	shares := map[int]float64{}
	for _, rule := range rules {
		for _, target := range rule.Targets {
			shares[target.Backend] += float64(target.Weight) / float64(max(totalWeight(rule), 1)*len(rules))
		}
	}
	for i, backend := range backends {
		if share, used := shares[i]; used {
			first := len(all)
			all = backend.AppendEndpoints(all)
			for j := first; j < len(all); j++ {
				all[j].Share *= share
			}
		}
	}
	return all
}

// listeners describes a Gateway or a ListenerSet.
func listeners(route *table.Route) []Policy {
	var l policyList
	for _, listener := range route.Listeners {
		l.add("port", "%d, at %s", listener.PublicPort, listener.Address)
	}
	for _, site := range route.Sites {
		facts := describeHost(site.Host) + [...]string{table.SiteHTTP: "", table.SiteRelay: ", relayed", table.SiteOpenAndRelay: ", relayed without its TLS"}[site.Mode]
		if site.ClientCAs != nil && !site.AnyClient {
			facts += ", for clients with a certificate"
		}
		l.add("listener", "%s: %s", site.Inner, facts)
	}
	return l
}
