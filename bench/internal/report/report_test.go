package report

import (
	"encoding/xml"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

func TestQuantities(t *testing.T) {
	for want, got := range map[string]string{
		"0.004 ms": quantity(0.0042, "ms"), "1.25 ×": quantity(1.25, "×"), "10.0 µs": quantity(9.999, "µs"),
		"100%": quantity(99.99, "%"), "1,234,568/s": quantity(1234567.8, "/s"), "-123 KB": quantity(-123, "KB"), "3": quantity(3, ""),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func scenario(name string, ratios ...float64) result.Scenario {
	return result.Scenario{Name: name, Outcome: result.Outcome{Figures: []result.Figure{{
		Proxy: "zonerouter", Against: "haproxy", Name: result.Efficiency, Unit: "×", Values: ratios, Target: result.AtLeast(1.25),
	}}}}
}

func TestAFailedRequestVoidsTheVerdict(t *testing.T) {
	r := &result.Report{Scenarios: []result.Scenario{scenario("fast", 1.2, 1.3, 1.4), scenario("slow", 1.1), scenario("wrong", 9), {Name: "broken", Error: "no"}}}
	r.Scenarios[2].Failures = []string{"1 × status 503"}
	var b strings.Builder
	Summary(&b, r)
	want := `
Summary
  scenario  measure                                        median  range      target
  fast      requests per CPU-second: zonerouter ÷ haproxy  1.30 ×  1.20–1.40  ≥ 1.25  met
  slow      requests per CPU-second: zonerouter ÷ haproxy  1.10 ×             ≥ 1.25  missed
  wrong     requests per CPU-second: zonerouter ÷ haproxy  9.00 ×             ≥ 1.25  void
  broken                                                                              void
`
	if b.String() != want {
		t.Errorf("got%swant%s", &b, want)
	}
	if plot := ratioPlot(r); strings.Contains(plot, "wrong") || !strings.Contains(plot, "1.10 × missed") {
		t.Errorf("the plot is:\n%s", plot)
	}
}

func TestMarkdown(t *testing.T) {
	plain := scenario("plain", 1.2, 1.5)
	plain.About = "a | b"
	plain.Figures = append(plain.Figures,
		result.Figure{Proxy: "zonerouter", Name: result.Cost, Values: []float64{25, 20}},
		result.Figure{Proxy: "haproxy", Name: result.Cost, Values: []float64{30, 30}},
		result.Figure{Proxy: "caddy", Name: result.Cost, Values: []float64{100, 120}})
	p99 := func(low, value, high float64) result.Figure {
		return result.Figure{
			Proxy: "zonerouter", Against: "haproxy", Name: "p99", Unit: "×", Target: result.AtMost(1),
			Values: []float64{value}, Interval: &result.Interval{Low: low, High: high},
		}
	}
	mixed := result.Scenario{Name: "mixed", Outcome: result.Outcome{Figures: []result.Figure{
		p99(0.8, 0.9, 0.95), p99(0.8, 0.9, 1.1), p99(1.1, 1.2, 1.3),
		{Proxy: "zonerouter, log", Against: "zonerouter, no log", Name: "rate", Unit: "×", Values: []float64{0.5}},
		{Name: "memory", Unit: "MB", Values: []float64{120}, Key: true},
		{Name: "detail", Values: []float64{1}},
	}}}
	var b strings.Builder
	err := Markdown(&b, &result.Report{Scenarios: []result.Scenario{plain, mixed, {Name: "broken", About: "c", Error: "no\nmore"}}})
	_, got, _ := strings.Cut(strings.ReplaceAll(b.String(), "`", "'"), "\n\n")
	want := `| Scenario | Work | zonerouter, µs a request | HAProxy, µs a request | Requests per CPU-second | Target |
|---|---|---|---|---|---|
| 'plain' | a \| b | 22.5 | 30.0 | 1.35 × (1.20–1.50) | ≥ 1.25, met |

| Scenario | Peer | Its µs a request | zonerouter's requests per CPU-second, against it |
|---|---|---|---|
| 'plain' | Caddy | 110 | 5.00 × (4.00–6.00) |

| Scenario | Measure | Result | Target |
|---|---|---|---|
| 'mixed' | p99: zonerouter against HAProxy | 0.90 × (0.80–0.95) | ≤ 1, met |
|  | p99: zonerouter against HAProxy | 0.90 × (0.80–1.10) | ≤ 1, no difference |
|  | p99: zonerouter against HAProxy | 1.20 × (1.10–1.30) | ≤ 1, missed |
|  | Rate: zonerouter, log against no log | 0.50 × |  |
|  | Memory | 120 MB |  |
| 'broken' | c | Failed: no | void |
`
	if err != nil || got != want {
		t.Errorf("got %v and\n%swant\n%s", err, got, want)
	}
}

func TestTextStaysText(t *testing.T) {
	const text = `<b id="x">&`
	s := scenario(text, 1)
	s.About, s.Notes, s.Configs = text, []string{text}, []result.Config{{Proxy: text, Text: text}}
	s.Latencies = []result.Latency{{Proxy: text, Percentiles: []result.Percentile{{Percent: 50}, {Percent: 99, Latency: time.Second}}}}
	s.Timeline = &result.Timeline{Requests: []result.Request{{Zone: text}}, Marks: []result.Mark{{Label: text}}}
	r := &result.Report{Command: text, Scenarios: []result.Scenario{s, {Error: text}}}
	var b strings.Builder
	if err := HTML(&b, r); err != nil || strings.Contains(b.String(), "<b id") || strings.Count(b.String(), "<svg") != 3 {
		t.Errorf("%v in:\n%s", err, &b)
	}
	for _, plot := range []string{ratioPlot(r), latencyPlot(r, s.Latencies), timelinePlot(s.Timeline)} {
		var err error
		for decoder := xml.NewDecoder(strings.NewReader(plot)); err == nil; {
			_, err = decoder.Token()
		}
		if err != io.EOF || strings.Contains(plot, "NaN") || strings.Contains(plot, "%!") {
			t.Errorf("%v in:\n%s", err, plot)
		}
	}
}
