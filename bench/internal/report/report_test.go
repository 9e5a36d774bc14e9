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
