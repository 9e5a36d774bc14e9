package statuspage

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	defaultLimit = 25
	maxLimit     = 200
	// maxWords bounds a search, each word of which is tried on every route.
	maxWords = 8
)

// routeList is one page of the routes that a search finds.
type routeList struct {
	Total  int        `json:"total"`
	Found  int        `json:"found"`
	Routes []routeRow `json:"routes"`
}

type routeRow struct {
	explain.Name
	// Reason is empty for an admitted route.
	Reason   string           `json:"reason"`
	Warnings int              `json:"warnings"`
	Pods     int              `json:"pods"`
	PodsUp   int              `json:"podsUp"`
	Traffic  *explain.Traffic `json:"traffic"`
}

// match is a route that was found. Its live part is zero if it is refused.
type match struct {
	verdict *compile.Verdict
	live    proxy.LiveRoute
	rate    int
}

// routes takes q (words that must all occur), problems=true, sort=traffic,
// offset and limit. The order is otherwise by namespace and name.
func (a *api) routes(r *http.Request) (*routeList, *refusal) {
	offset, err := strconv.Atoi(cmp.Or(r.FormValue("offset"), "0"))
	if err != nil || offset < 0 {
		return nil, badRequest("offset must be a whole number from 0")
	}
	limit, err := strconv.Atoi(cmp.Or(r.FormValue("limit"), strconv.Itoa(defaultLimit)))
	if err != nil || limit < 1 || limit > maxLimit {
		return nil, badRequest(fmt.Sprint("limit must be a whole number from 1 to ", maxLimit))
	}
	words := strings.Fields(strings.ToLower(r.FormValue("q")))
	if len(words) > maxWords {
		return nil, badRequest(fmt.Sprintf("a search has at most %d words", maxWords))
	}

	verdicts := a.Router.Compiler.Verdicts()
	matches := a.find(verdicts, words)
	if r.FormValue("problems") == "true" {
		matches = slices.DeleteFunc(matches, func(m match) bool { return !a.hasProblem(m) })
	}
	if r.FormValue("sort") == "traffic" {
		slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.rate, a.rate) })
	}
	list := &routeList{Total: len(verdicts), Found: len(matches), Routes: []routeRow{}}
	matches = matches[min(offset, len(matches)):]
	for _, m := range matches[:min(limit, len(matches))] {
		row := routeRow{Name: explain.NameOf(m.verdict), Reason: string(m.verdict.Reason), Warnings: len(m.verdict.Warnings)}
		if m.live.Route != nil {
			row.PodsUp, row.Pods = countPods(m.live)
			row.Warnings += len(a.Router.ClosedPorts(m.live.Route))
			if !m.verdict.Auxiliary {
				row.Traffic = explain.TrafficOf(m.live.Counters)
			}
		}
		list.Routes = append(list.Routes, row)
	}
	return list, nil
}

func (a *api) find(verdicts []*compile.Verdict, words []string) (matches []match) {
	if len(words) == 0 {
		matches = make([]match, 0, len(verdicts))
	}
	now := netio.Now()
	for _, v := range verdicts {
		if len(words) > 0 {
			text := strings.ToLower(v.ID.Kind + " " + v.ID.String() + " " + v.Host + v.Path + " " + strings.Join(v.Hosts, " ") + " " + v.Termination.String() + " " + string(v.Reason))
			if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
				continue
			}
		}
		m := match{verdict: v}
		if m.live, _ = a.Router.Proxy.Route(v.ID); m.live.Route != nil {
			m.rate = m.live.Counters.Read(now).Rate
		}
		matches = append(matches, m)
	}
	return matches
}

func (a *api) hasProblem(m match) bool {
	switch {
	case !m.verdict.Admitted || len(m.verdict.Warnings) > 0:
		return true
	case m.live.Route == nil:
		return !m.verdict.Auxiliary
	case a.Router.ClosedPorts(m.live.Route) != nil:
		return true
	}
	up, all := countPods(m.live)
	return up < all || all == 0 && m.live.NeedsPods()
}

func countPods(route proxy.LiveRoute) (up, all int) {
	for _, e := range route.AppendEndpoints(nil) {
		if all++; e.Up() {
			up++
		}
	}
	return up, all
}
