// Package result holds what a benchmark found, in the form that is saved as
// JSON and that every report is drawn from.
//
// A scenario yields an [Outcome]: figures, each with the value of every round.
// Medians, spreads and verdicts are computed from those, and never stored apart.
package result

import (
	"encoding/json"
	"slices"
	"time"
)

// Report is a whole run.
type Report struct {
	Began     time.Time  `json:"began"`
	Command   string     `json:"command"`
	Machine   string     `json:"machine"`
	Method    string     `json:"method"`
	Programs  []Program  `json:"programs"`
	Scenarios []Scenario `json:"scenarios"`
	Notes     []string   `json:"notes,omitempty"`
}

// Program is a proxy or a load generator that took part.
type Program struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Scenario is one workload and what came of it.
type Scenario struct {
	Name  string `json:"name"`
	About string `json:"about"`
	// Took includes the set-up.
	Took time.Duration `json:"tookNs"`
	// Error says why the scenario did not run to its end.
	Error string `json:"error,omitempty"`
	Outcome
}

// Void reports whether something failed, so that the figures count for nothing.
func (s Scenario) Void() bool { return s.Error != "" || len(s.Failures) > 0 }

// Outcome is what a scenario measured.
type Outcome struct {
	Figures   []Figure  `json:"figures"`
	Latencies []Latency `json:"latencies,omitempty"`
	Timeline  *Timeline `json:"timeline,omitempty"`
	Configs   []Config  `json:"configurations,omitempty"`
	// Notes are whatever a reader must know to judge the figures.
	Notes []string `json:"notes,omitempty"`
	// Failures name the requests that went wrong. Any of them voids the figures.
	Failures []string `json:"failures,omitempty"`
}

// Add adds a figure. The pointer is good until the next is added.
func (o *Outcome) Add(proxy, name, unit string, values ...float64) *Figure {
	o.Figures = append(o.Figures, Figure{Proxy: proxy, Name: name, Unit: unit, Values: values})
	return &o.Figures[len(o.Figures)-1]
}

// Figure returns the first of that proxy and name, or an empty one.
func (o *Outcome) Figure(proxy, name string) Figure {
	for _, f := range o.Figures {
		if f.Proxy == proxy && f.Name == name {
			return f
		}
	}
	return Figure{}
}

// Figure is one measure of one proxy.
type Figure struct {
	// Proxy is empty in a scenario that has only one.
	Proxy string `json:"proxy,omitempty"`
	Name  string `json:"name"`
	Unit  string `json:"unit"`
	// Values has one entry for each round or sample.
	Values []float64 `json:"values"`
	// Against is set on a ratio, and names what Proxy was compared with.
	Against string  `json:"against,omitempty"`
	Target  *Target `json:"target,omitempty"`
	// Interval is set on an estimate from all rounds, which is then the only value.
	Interval *Interval `json:"interval,omitempty"`
	// Key puts a figure in the published tables although it is no ratio and has no target.
	Key bool `json:"key,omitempty"`
}

// The names of the headline ratio, and of the figure that it is made from.
const (
	Efficiency = "requests per CPU-second"
	Cost       = "CPU per request"
)

// Millis returns d as the value of a figure in ms.
func Millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// Grouped puts commas between the thousands of a whole number.
func Grouped(digits string) string {
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Target bounds the median of a figure.
type Target struct {
	Limit float64 `json:"limit"`
	// Ceiling is true if lower is better.
	Ceiling bool `json:"ceiling"`
}

// AtMost returns a target that values up to limit meet.
func AtMost(limit float64) *Target { return &Target{Limit: limit, Ceiling: true} }

// AtLeast returns a target that values from limit up meet.
func AtLeast(limit float64) *Target { return &Target{Limit: limit} }

// Median returns the median of the values, or zero if there are none.
func (f Figure) Median() float64 { return Median(f.Values) }

// Spread returns the lowest and the highest value, or the ends of the interval.
func (f Figure) Spread() (low, high float64) {
	if f.Interval != nil {
		return f.Interval.Low, f.Interval.High
	}
	if len(f.Values) == 0 {
		return 0, 0
	}
	return slices.Min(f.Values), slices.Max(f.Values)
}

// Met reports whether the figure has a target, was measured, and meets it.
func (f Figure) Met() bool {
	switch {
	case f.Target == nil || len(f.Values) == 0:
		return false
	case f.Target.Ceiling:
		return f.Median() <= f.Target.Limit
	}
	return f.Median() >= f.Target.Limit
}

// Level reports whether the figure is a ratio whose interval includes 1.
func (f Figure) Level() bool {
	return f.Against != "" && f.Interval != nil && f.Interval.Low <= 1 && 1 <= f.Interval.High
}

// MarshalJSON adds the median and the verdict, to spare readers the arithmetic.
func (f Figure) MarshalJSON() ([]byte, error) {
	type stored Figure
	out := struct {
		stored
		Median float64 `json:"median"`
		Met    *bool   `json:"met,omitempty"`
	}{stored: stored(f), Median: f.Median()}
	if f.Target != nil && !f.Level() {
		out.Met = new(f.Met())
	}
	return json.Marshal(out)
}

// Median returns the median of values, or zero if there are none.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Ratios divides round by round. Two proxies' turns in one round are close in
// time, so a slow spell of the machine tends to cancel out. A round whose
// divisor is not positive is left out.
func Ratios(dividends, divisors []float64) []float64 {
	var ratios []float64
	for i := range min(len(dividends), len(divisors)) {
		if divisors[i] > 0 {
			ratios = append(ratios, dividends[i]/divisors[i])
		}
	}
	return ratios
}

// Latency is the distribution of one proxy's response times over all rounds.
type Latency struct {
	Proxy       string       `json:"proxy"`
	Percentiles []Percentile `json:"percentiles"`
}

// Percentile says that Percent of all requests took at most Latency.
type Percentile struct {
	Percent float64       `json:"percent"`
	Latency time.Duration `json:"latencyNs"`
}

// Timeline is every request of a scenario in which something happens.
type Timeline struct {
	Requests []Request `json:"requests"`
	Marks    []Mark    `json:"marks"`
}

// Request is one request of a [Timeline].
type Request struct {
	// Sent is when it was due, from the start of the timeline.
	Sent    time.Duration `json:"sentNs"`
	Latency time.Duration `json:"latencyNs"`
	// Zone is that of the pod that answered.
	Zone   string `json:"zone,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// Mark is an event of a [Timeline].
type Mark struct {
	At    time.Duration `json:"atNs"`
	Label string        `json:"label"`
}

// Config is how a proxy was set up.
type Config struct {
	Proxy string `json:"proxy"`
	Text  string `json:"text"`
}
