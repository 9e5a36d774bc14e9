// Package report shows a run's results: as text, as one HTML page that needs
// nothing else, and as SVG plots. All of them are drawn from a [result.Report]
// alone, so a saved run can be drawn again.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// table is rows of cells under a header. The first column names the row.
type table struct {
	Header []string
	Rows   []row
}

type row struct {
	Cells []string
	// Verdict is "met", "missed", "void", "no difference" or empty.
	Verdict string
}

// number keeps three significant digits of a small value, and groups the digits of a large one.
func number(v float64) string {
	switch size := math.Abs(v); {
	case size == 0:
		return "0"
	case size < 0.1:
		return strconv.FormatFloat(v, 'f', 3, 64)
	case size < 9.995:
		return strconv.FormatFloat(v, 'f', 2, 64)
	case size < 99.95:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return result.Grouped(strconv.FormatFloat(v, 'f', 0, 64))
}

func quantity(v float64, unit string) string {
	text := number(v)
	if counted := unit == "" || unit == "requests"; counted && v == math.Trunc(v) {
		text, _, _ = strings.Cut(text, ".")
	}
	if unit == "" || unit == "/s" || unit == "%" {
		return text + unit
	}
	return text + " " + unit
}

func median(f result.Figure) string {
	if len(f.Values) == 0 {
		return "no value"
	}
	return quantity(f.Median(), f.Unit)
}

func spread(f result.Figure) string {
	if len(f.Values) < 2 && f.Interval == nil {
		return ""
	}
	low, high := f.Spread()
	return number(low) + "–" + number(high)
}

// figures has a row for each proxy and a column for each measure, of medians.
// The first measure also gets its spread. A lone proxy's are listed downwards.
func figures(s result.Scenario) table {
	var names, proxies []string
	measured := slices.DeleteFunc(slices.Clone(s.Figures), func(f result.Figure) bool { return f.Against != "" })
	for _, f := range measured {
		if !slices.Contains(names, f.Name) {
			names = append(names, f.Name)
		}
		if !slices.Contains(proxies, f.Proxy) {
			proxies = append(proxies, f.Proxy)
		}
	}
	if len(proxies) < 2 {
		t := table{Header: []string{strings.Join(proxies, ""), "value", "range"}}
		for _, f := range slices.DeleteFunc(measured, judged) {
			t.Rows = append(t.Rows, row{Cells: []string{f.Name, median(f), spread(f)}})
		}
		return t.withoutRange()
	}
	t := table{Header: slices.Concat([]string{"", names[0], "range"}, names[1:])}
	for _, proxy := range proxies {
		cells := make([]string, len(t.Header))
		cells[0] = proxy
		for _, f := range measured {
			switch column := slices.Index(names, f.Name); {
			case f.Proxy != proxy:
			case column == 0:
				cells[1], cells[2] = median(f), spread(f)
			default:
				cells[column+2] = median(f)
			}
		}
		t.Rows = append(t.Rows, row{Cells: cells})
	}
	return t.withoutRange()
}

// verdicts has a row for each figure that keep accepts.
func verdicts(scenarios []result.Scenario, keep func(result.Figure) bool) table {
	t := table{Header: []string{"scenario", "measure", "median", "range", "target"}}
	for _, s := range scenarios {
		for _, f := range s.Figures {
			if !keep(f) {
				continue
			}
			t.Rows = append(t.Rows, row{Cells: []string{s.Name, subject(f), median(f), spread(f), goal(f)}, Verdict: verdict(s, f)})
		}
		if s.Void() && !slices.ContainsFunc(s.Figures, keep) {
			t.Rows = append(t.Rows, row{Cells: []string{s.Name, "", "", "", ""}, Verdict: "void"})
		}
	}
	return t.withoutRange()
}

// scenarioVerdicts is [verdicts] for one scenario, without the column that would name it.
func scenarioVerdicts(s result.Scenario) table {
	if !slices.ContainsFunc(s.Figures, judged) {
		return table{}
	}
	return verdicts([]result.Scenario{s}, judged).without(0)
}

// withoutRange drops the column of ranges if there was only one round.
func (t table) withoutRange() table {
	at := slices.Index(t.Header, "range")
	if slices.ContainsFunc(t.Rows, func(r row) bool { return r.Cells[at] != "" }) {
		return t
	}
	return t.without(at)
}

func (t table) without(at int) table {
	t.Header = slices.Delete(t.Header, at, at+1)
	for i := range t.Rows {
		t.Rows[i].Cells = slices.Delete(t.Rows[i].Cells, at, at+1)
	}
	return t
}

func judged(f result.Figure) bool { return f.Against != "" || f.Target != nil }

// ours reports whether a figure belongs in the summary.
func ours(f result.Figure) bool {
	return f.Target != nil || f.Against != "" && strings.HasPrefix(f.Proxy, "zonerouter")
}

func subject(f result.Figure) string {
	switch {
	case f.Against != "":
		return fmt.Sprintf("%s: %s ÷ %s", f.Name, f.Proxy, f.Against)
	case f.Proxy != "":
		return f.Name + ": " + f.Proxy
	}
	return f.Name
}

func verdict(s result.Scenario, f result.Figure) string {
	switch {
	case s.Void():
		return "void"
	case f.Level():
		return "no difference"
	case f.Target == nil:
		return ""
	case f.Met():
		return "met"
	}
	return "missed"
}

func goal(f result.Figure) string {
	t := f.Target
	if t == nil {
		return ""
	}
	sign := "≥ "
	if t.Ceiling {
		sign = "≤ "
	}
	return sign + strconv.FormatFloat(t.Limit, 'f', -1, 64)
}
