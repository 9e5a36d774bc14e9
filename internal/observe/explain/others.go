package explain

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/routeindex"
)

// maxOthers bounds the list, since a host may have thousands of paths.
const maxOthers = 20

// Other is a route that does not get the request.
type Other struct {
	Name
	Why string `json:"why"`
}

// others lists the host's other routes, those that match the path first.
func others(router *live.Router, trace *proxy.Trace, secure bool, request *message.Request) []Other {
	if trace.Route == nil && trace.Cause != record.CauseNoRoute {
		return nil // no route was looked for
	}
	var near, far []Other
	add := func(v *compile.Verdict, why string) {
		if coversPath(v.Path, request.Path()) {
			near = append(near, Other{NameOf(v), why})
		} else {
			far = append(far, Other{NameOf(v), why})
		}
	}
	host := hostOf(request)
	for _, v := range router.Compiler.Verdicts() {
		if !v.Admitted && v.AsksFor(host) {
			add(v, fmt.Sprintf("it is refused (%s): %s", v.Reason, v.Message))
		}
	}
	for _, candidate := range trace.Candidates {
		winner := proxy.Candidate{Route: trace.Route, Rule: trace.Rule}
		if v := router.Compiler.Verdict(candidate.ID); v != nil && (winner.Route == nil || winner.ID != v.ID) {
			if v.ID.Kind != "" || winner.Route != nil && winner.Kind != "" {
				add(v, whyNotItsRules(candidate, winner))
				continue
			}
			add(v, whyNot(candidate, winner, secure, request.Path()))
		}
	}
	all := slices.Concat(near, far)
	return all[:min(len(all), maxOthers)]
}

func hostOf(request *message.Request) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: request.Host}).Hostname(), "."))
}

// whyNotItsRules is whyNot where rules have more to them than a host and a path.
func whyNotItsRules(loser, winner proxy.Candidate) string {
	switch {
	case !loser.Matches || winner.Route == nil:
		return "none of its rules matches the request; one is for " + describeMatch(loser.Rule)
	case describeMatch(loser.Rule) == describeMatch(winner.Rule):
		return "its rule matches alike, and ties go to the older route"
	}
	return fmt.Sprintf("the rule for %s comes before its own for %s", describeMatch(winner.Rule), describeMatch(loser.Rule))
}

// coversPath asks an index of one route, so as to keep no second copy of the rule.
func coversPath(routePath, path string) bool {
	editor := (*routeindex.Index[bool])(nil).Edit()
	editor.Set("host", []routeindex.Entry[bool]{{Path: routePath, Classes: 1}})
	_, found := editor.Index().Lookup("host", path, 1)
	return found
}

func whyNot(loser, winner proxy.Candidate, secure bool, path string) string {
	// closeness orders two rules that both match, as the index does.
	closeness := func(r *table.Rule) (exact bool, length int) {
		if strings.Trim(r.Path, "/") != "" {
			length = len(r.Path)
		}
		return !strings.HasPrefix(r.Host, "*."), length
	}
	const hidden = "it would redirect, but a closer route that is served over HTTPS only hides it"
	switch {
	case secure && winner.Route != nil && winner.Termination == table.Passthrough:
		return "a passthrough route takes the whole connection by its server name"
	case !coversPath(loser.Rule.Path, path):
		return fmt.Sprintf("its path %s does not cover %s", loser.Rule.Path, path)
	case loser.Rule.PathKind == table.PathExact && loser.Rule.Path != path:
		return fmt.Sprintf("it matches exactly %s, and not %s", loser.Rule.Path, path)
	case secure && loser.Termination == table.Plain:
		return "it has no spec.tls, so it is served over plain HTTP only"
	case secure && loser.Termination == table.Passthrough:
		return "it is passthrough, and this connection's server name has its TLS ended by the router"
	case !secure && inClear(loser.Route) == notServed:
		return "it is served over HTTPS only; set insecureEdgeTerminationPolicy to Redirect or Allow"
	case winner.Route == nil:
		return hidden
	}
	loserExact, loserLength := closeness(loser.Rule)
	switch winnerExact, winnerLength := closeness(winner.Rule); {
	case winnerExact && !loserExact:
		return "an exact host comes before a wildcard"
	case winnerExact == loserExact && loserLength < winnerLength:
		return "the longer path " + winner.Rule.Path + " wins"
	case !secure && inClear(loser.Route) == redirected && inClear(winner.Route) != redirected:
		return hidden
	}
	return "its path is the same, and ties go to a redirect, then re-encrypt, plain and edge, then the greater name"
}

// similarHost looks for a slip of the fingers, in the first label or in the rest.
func similarHost(verdicts []*compile.Verdict, host string) []Other {
	label, domain, _ := strings.Cut(host, ".")
	var labels, domains []string
	for _, v := range verdicts {
		switch itsLabel, itsDomain, _ := strings.Cut(v.Host, "."); {
		case itsDomain == domain:
			labels = append(labels, itsLabel)
		case itsLabel == label:
			domains = append(domains, itsDomain)
		}
	}
	if meant, found := nearmiss.Closest(label, labels); found {
		label = meant
	} else if domain, found = nearmiss.Closest(domain, domains); !found {
		return nil
	}
	i := slices.IndexFunc(verdicts, func(v *compile.Verdict) bool { return v.Host == strings.TrimSuffix(label+"."+domain, ".") })
	if i < 0 {
		return nil
	}
	return []Other{{NameOf(verdicts[i]), "its host is spelt differently, if this is the one that you meant"}}
}
