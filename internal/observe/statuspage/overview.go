package statuspage

import (
	"cmp"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/observe/metrics"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
)

// Zones, failovers and findings beyond these numbers are not shown.
const (
	maxZones     = 16
	maxFailovers = 64
	maxFindings  = 20
)

// overview is the router as a whole. Its counts run from the router's start.
type overview struct {
	Name     string `json:"name"`
	Hostname string `json:"hostname"`
	// Uptime, in seconds, is the clock from which the page takes its rates.
	Uptime float64 `json:"uptimeSeconds"`
	// Unready is empty while the router is ready.
	Unready string  `json:"unready"`
	Stale   float64 `json:"staleSeconds"`
	CutOff  bool    `json:"cutOff"`
	Demo    bool    `json:"demo"`
	// Findings are those about its input, the errors first, of which there are FindingCount.
	Findings     []finding.Finding `json:"findings"`
	FindingCount int               `json:"findingCount"`

	Connections  int    `json:"connections"`
	Requests     uint64 `json:"requests"`
	ServerErrors uint64 `json:"serverErrors"`
	// Durations counts requests by the Bounds, in milliseconds, and beyond them.
	Durations []uint64  `json:"durationCounts"`
	Bounds    []float64 `json:"durationBoundsMs"`

	Zone      string            `json:"zone"`
	Zones     []*zone           `json:"zones"`
	Failovers []failover        `json:"failovers"`
	Causes    []cause           `json:"causes"`
	Unrouted  []explain.Failure `json:"unrouted"`
}

type zone struct {
	Name string `json:"name"`
	// Pods counts endpoints by health, and Sent requests by the reason for their zone.
	Pods map[string]int    `json:"pods"`
	Sent map[string]uint64 `json:"sent"`
	// Failed means that the demo has switched the zone off.
	Failed bool `json:"failed"`
}

type failover struct {
	Time time.Time `json:"time"`
	Pod  string    `json:"pod"`
	Zone string    `json:"zone"`
	To   string    `json:"to"`
	Why  string    `json:"why"`
}

type cause struct {
	Name  string `json:"name"`
	Count uint64 `json:"count"`
	explain.Advice
}

func (a *api) overview(*http.Request) (*overview, *refusal) {
	router, summary := a.Router, a.Metrics.Summary()
	o := &overview{
		Name: a.Name, Uptime: time.Since(a.started).Seconds(), Demo: a.Demo != nil,
		Stale: router.Stale().Seconds(), CutOff: router.Registry.CutOff(),
		ServerErrors: summary.ByClass[5], Durations: summary.Duration.Buckets[:], Unrouted: explain.FailuresOf(a.Metrics.Unrouted()),
	}
	o.Hostname, _ = os.Hostname() // the page does without it
	o.Connections, _ = router.Proxy.Connections()
	o.Zone, _ = router.Registry.Locality()
	o.Zones = a.zones(summary)
	found := router.Judge().Input()
	slices.SortStableFunc(found, func(a, b finding.Finding) int { return strings.Compare(a.Severity, b.Severity) })
	o.Findings, o.FindingCount = found[:min(len(found), maxFindings)], len(found)
	if err := router.Unready(); err != nil {
		o.Unready = err.Error()
	}
	for _, bound := range record.Bounds {
		o.Bounds = append(o.Bounds, bound.Seconds()*1000)
	}
	for _, n := range summary.ByClass {
		o.Requests += n
	}
	for c := range record.Causes {
		if n := summary.Failures[c]; n > 0 {
			o.Causes = append(o.Causes, cause{c.String(), n, explain.Advise(c)})
		}
	}
	failovers := router.Registry.Failovers()
	for _, f := range failovers[:min(len(failovers), maxFailovers)] {
		o.Failovers = append(o.Failovers, failover{f.Time, f.Namespace + "/" + cmp.Or(f.Pod, f.Addr.String()), f.Zone, f.To.String(), f.Cause})
	}
	return o, nil
}

// zones lists those that have pods, or have been sent anything.
func (a *api) zones(summary *metrics.Summary) []*zone {
	byName := map[string]*zone{}
	named := func(name string) *zone {
		if byName[name] == nil {
			byName[name] = &zone{Name: name, Pods: map[string]int{}, Sent: map[string]uint64{}}
		}
		return byName[name]
	}
	for _, z := range summary.Zones {
		for reason, n := range z.Crossings {
			named(z.Name).Sent[record.Crossing(reason).String()] = n
		}
	}
	totals := a.Router.Registry.Totals()
	for name, states := range totals.Zones {
		count := func(word string, n int) {
			if n > 0 && (byName[name] != nil || len(byName) < maxZones) {
				named(name).Pods[word] = n
			}
		}
		for state := healthcheck.Up + 1; int(state) < len(states); state++ {
			count(state.String(), states[state])
		}
		up := totals.Up[name]
		count(healthcheck.Up.String(), up[health.Reached])
		count(live.Untried, up[health.Untried])
		count(live.Failing, up[health.Failed])
	}
	if a.Demo != nil {
		for _, name := range a.Demo.Failed() {
			named(name).Failed = true
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *zone) int { return strings.Compare(a.Name, b.Name) })
}
