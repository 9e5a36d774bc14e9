package report

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// SVG writes the plot of the ratios to HAProxy as an image of its own.
func SVG(w io.Writer, r *result.Report) error {
	plot := ratioPlot(r)
	if plot == "" {
		return errors.New("no scenario of this run compared CPU time with HAProxy's")
	}
	_, err := io.WriteString(w, plot)
	return err
}

type ratioRow struct {
	scenario string
	// figures has the first zonerouter's first.
	figures []result.Figure
}

func ratioRows(r *result.Report) (rows []ratioRow, proxies []string, high float64) {
	for _, s := range r.Scenarios {
		figures := slices.DeleteFunc(slices.Clone(s.Figures), func(f result.Figure) bool {
			return f.Name != result.Efficiency || !strings.HasPrefix(f.Against, "haproxy") || strings.Contains(f.Proxy, ",")
		})
		if s.Void() || len(figures) == 0 {
			continue
		}
		rows = append(rows, ratioRow{s.Name, figures})
		_, top := figures[0].Spread()
		high = max(high, top)
		for _, f := range figures {
			high = max(high, f.Median())
			if !slices.Contains(proxies, f.Proxy) {
				proxies = append(proxies, f.Proxy)
			}
		}
	}
	return rows, proxies, max(1.5, high)
}

// ratioPlot has a bar for zonerouter in each scenario, and a dot for each other proxy.
func ratioPlot(r *result.Report) string {
	const top, pitch = 66.0, 28.0
	rows, proxies, high := ratioRows(r)
	if len(rows) == 0 {
		return ""
	}
	bottom := top + pitch*float64(len(rows))
	c := newCanvas("Requests per CPU-second, relative to HAProxy (longer is better)", bottom+32)
	next := 12.0
	for _, proxy := range proxies {
		next = c.key(next, 47, proxyColour(r, proxy), proxy)
	}
	c.line(next, 47, next+16, 47, ink, 1.5)
	c.text(next+22, 47, "start", ink, "range")
	c.add(`<path d="M%.1f 43l-5 8h10z" fill="%s"/>`, next+84, ink)
	c.text(next+95, 47, "start", ink, "target")

	tick := step(high)
	x := axis{low: 0, high: math.Ceil(high/tick) * tick, from: 150, to: plotWidth - 130}
	for v := 0.0; v < x.high+tick/2; v += tick {
		c.line(x.at(v), top, x.at(v), bottom, gridInk, 1)
		c.text(x.at(v), bottom+16, "middle", faint, fmt.Sprintf("%.4g×", v))
	}
	for i, row := range rows {
		y, first := top+pitch*(float64(i)+0.5), row.figures[0]
		c.text(x.from-10, y, "end", ink, row.scenario)
		c.line(x.from, y, x.at(first.Median()), y, proxyColour(r, first.Proxy)+"99", 14)
		low, high := first.Spread()
		c.line(x.at(low), y, x.at(high), y, ink, 1.5)
		label, fill := quantity(first.Median(), first.Unit), ink
		if first.Target != nil {
			c.add(`<path d="M%.1f %.1fl-5 8h10z" fill="%s"/>`, x.at(first.Target.Limit), y+5, ink)
			if !first.Met() {
				label, fill = label+" missed", alarm
			}
		}
		c.text(x.to+14, y, "start", fill, label)
		for _, f := range row.figures[1:] {
			c.dot(x.at(f.Median()), y, 5, proxyColour(r, f.Proxy))
		}
	}
	c.line(x.at(1), top-4, x.at(1), bottom+4, ink, 1)
	return c.finish()
}

// latencyPlot has a line for each proxy, on an axis that stretches the tail.
func latencyPlot(r *result.Report, latencies []result.Latency) string {
	low, high, rarest := math.Inf(1), 0.0, 100.0
	rarity := func(percent float64) float64 { return 100 / (100 - percent) }
	for _, l := range latencies {
		for _, p := range l.Percentiles {
			low, high, rarest = min(low, result.Millis(p.Latency)), max(high, result.Millis(p.Latency)), max(rarest, rarity(p.Percent))
		}
	}
	if low > high {
		return ""
	}
	c := newCanvas("Latency by percentile (lower is better)", frameHeight)
	x, y := axis{2, rarest, frameLeft, frameRight, true}, c.latencyAxis(low, high)
	for _, percent := range []float64{50, 90, 99, 99.9, 99.99} {
		if at := x.at(rarity(percent)); rarity(percent) <= rarest {
			c.line(at, frameTop, at, frameBottom, gridInk, 1)
			c.text(at, frameBottom+16, "middle", faint, fmt.Sprintf("p%v", percent))
		}
	}
	next := 12.0
	for _, l := range latencies {
		next = c.key(next, 47, proxyColour(r, l.Proxy), l.Proxy)
		var points strings.Builder
		for _, p := range l.Percentiles {
			fmt.Fprintf(&points, "%.1f,%.1f ", x.at(rarity(p.Percent)), y.at(result.Millis(p.Latency)))
		}
		c.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, points.String(), proxyColour(r, l.Proxy))
	}
	return c.finish()
}

// timelinePlot has a dot for each request, in the colour of the zone that answered.
func timelinePlot(t *result.Timeline) string {
	if t == nil || len(t.Requests) == 0 {
		return ""
	}
	low, high, end := math.Inf(1), 0.0, 0.001
	for _, r := range t.Requests {
		low, high, end = min(low, result.Millis(r.Latency)), max(high, result.Millis(r.Latency)), max(end, r.Sent.Seconds())
	}
	c := newCanvas("Each request's latency, by when it was due and the zone that answered", frameHeight)
	x, y := axis{low: 0, high: end, from: frameLeft, to: frameRight}, c.latencyAxis(low, high)
	for v := 0.0; v <= end; v += step(end) {
		c.text(x.at(v), frameBottom+16, "middle", faint, fmt.Sprintf("%.4g s", v))
	}
	const failed = "failed"
	dots := map[string][]byte{}
	for _, r := range t.Requests {
		group := "zone " + r.Zone
		if r.Failed {
			group = failed
		}
		dots[group] = fmt.Appendf(dots[group], "M%.1f %.1fh0", x.at(r.Sent.Seconds()), y.at(result.Millis(r.Latency)))
	}
	next := 12.0
	for i, group := range slices.Sorted(maps.Keys(dots)) {
		fill, size := colour(i), 3
		if group == failed {
			fill, size = alarm, 7
		}
		next = c.key(next, 47, fill, group)
		c.add(`<path d="%s" stroke="%s" stroke-width="%d" stroke-linecap="round" opacity=".75"/>`, dots[group], fill, size)
	}
	for _, mark := range t.Marks {
		at := x.at(mark.At.Seconds())
		c.line(at, frameTop-6, at, frameBottom, ink, 1)
		c.text(at, frameTop-15, "middle", ink, mark.Label)
	}
	return c.finish()
}
