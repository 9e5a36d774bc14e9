package statuspage

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/observe/live"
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
	Total int `json:"total"`
	Found int `json:"found"`
	// Refused counts those of Total that are not admitted.
	Refused int        `json:"refused"`
	Routes  []routeRow `json:"routes"`
}

type routeRow struct {
	explain.Name
	// Reason is empty for an admitted route.
	Reason      string           `json:"reason"`
	Warnings    int              `json:"warnings"`
	Pods        int              `json:"pods"`
	PodsUp      int              `json:"podsUp"`
	PodsUntried int              `json:"podsUntried"`
	Traffic     *explain.Traffic `json:"traffic"`
	// Worst is the finding that matters most, if any is a problem.
	Worst *finding.Finding `json:"worst,omitempty"`
}

// match is a route that was found. Its live part is zero if it is refused.
type match struct {
	verdict *compile.Verdict
	live    proxy.LiveRoute
	rate    int
}

// routes takes q (words that must all occur), problems=true, refused=true,
// sort=traffic, offset and limit. The order is otherwise by namespace and name.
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

	verdicts, judge := a.Router.Compiler.Verdicts(), a.Router.Judge()
	judge.Brief = true
	matches := a.find(verdicts, words)
	if r.FormValue("refused") == "true" {
		matches = slices.DeleteFunc(matches, func(m match) bool { return m.verdict.Admitted })
	}
	if r.FormValue("problems") == "true" {
		matches = slices.DeleteFunc(matches, func(m match) bool {
			found, _ := judge.Route(m.verdict)
			return !slices.ContainsFunc(found, finding.Finding.Problem)
		})
	}
	if r.FormValue("sort") == "traffic" {
		slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.rate, a.rate) })
	}
	list := &routeList{Total: len(verdicts), Found: len(matches), Routes: []routeRow{}}
	for _, v := range verdicts {
		if !v.Admitted {
			list.Refused++
		}
	}
	matches = matches[min(offset, len(matches)):]
	for _, m := range matches[:min(limit, len(matches))] {
		list.Routes = append(list.Routes, rowOf(judge, m))
	}
	return list, nil
}

func rowOf(judge *live.Judge, m match) routeRow {
	found, pods := judge.Route(m.verdict)
	row := routeRow{Name: explain.NameOf(m.verdict), Reason: string(m.verdict.Reason), Pods: pods.All, PodsUp: pods.Up, PodsUntried: pods.Untried}
	if worst, ok := finding.Worst(found); ok {
		row.Worst = &worst
	}
	for _, f := range found {
		if f.Problem() && f.Code != row.Reason {
			row.Warnings++
		}
	}
	if m.live.Route != nil && !m.verdict.Auxiliary {
		row.Traffic = explain.TrafficOf(m.live.Counters)
	}
	return row
}

func (a *api) find(verdicts []*compile.Verdict, words []string) (matches []match) {
	var terms []term
	for _, word := range words {
		terms = append(terms, termOf(word))
	}
	if len(words) == 0 {
		matches = make([]match, 0, len(verdicts))
	}
	now := netio.Now()
	for _, v := range verdicts {
		if !finds(terms, a.Router, v) {
			continue
		}
		m := match{verdict: v}
		if m.live, _ = a.Router.Proxy.Route(v.ID); m.live.Route != nil {
			m.rate = m.live.Counters.Read(now).Rate
		}
		matches = append(matches, m)
	}
	return matches
}
