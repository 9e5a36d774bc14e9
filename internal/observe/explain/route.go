package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/finding"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxPods bounds a route's list of pods. The unhealthy ones come first.
const maxPods = 200

// Name identifies a route, and says what it asks for.
type Name struct {
	// Kind is empty for an OpenShift Route, and for what the operator gives directly.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Host starts with "*." for a wildcard, or "**." for one of any depth.
	Host      string   `json:"host"`
	MoreHosts []string `json:"moreHosts,omitempty"`
	Path      string   `json:"path,omitempty"`
	// Termination is empty for an object that is no route, such as a Gateway.
	Termination string `json:"termination"`
}

// NameOf returns the name of a verdict's route.
func NameOf(v *compile.Verdict) Name {
	n := Name{Kind: v.ID.Kind, Namespace: v.ID.Namespace, Name: v.ID.Name, Host: v.WrittenHost(), Path: v.Path}
	if !v.Auxiliary {
		n.Termination = v.Termination.String()
	}
	if len(v.Hosts) > 1 {
		n.MoreHosts = v.Hosts[1:]
	}
	return n
}

// Title returns namespace/name, after the kind if there is one.
func (n Name) Title() string { return strings.TrimSpace(n.Kind + " " + n.Namespace + "/" + n.Name) }

// called names a route in a sentence.
func called(id table.ID) string { return cmp.Or(id.Kind, "route") + " " + id.String() }

// Route is all that the router knows about one route.
type Route struct {
	Name
	// Origin is the file and line, or the flag. It is empty in a cluster.
	Origin   string   `json:"origin,omitempty"`
	Admitted bool     `json:"admitted"`
	Reason   string   `json:"reason,omitempty"`
	Message  string   `json:"message,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Findings are all that is wrong with it, its refusal and its warnings included.
	Findings []finding.Finding `json:"findings,omitempty"`
	// Certificates are those that its hosts present.
	Certificates []*Certificate `json:"certificates,omitempty"`

	Policies []Policy `json:"policies,omitempty"`
	// RouterZone is empty when it is not known.
	RouterZone string `json:"routerZone,omitempty"`
	Zones      []Zone `json:"zones,omitempty"`
	Pods       []Pod  `json:"pods,omitempty"`
	// MorePods counts those that are not listed.
	MorePods int `json:"morePods,omitempty"`

	// Traffic is nil unless a running router serves the route.
	Traffic  *Traffic  `json:"traffic,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
}

// Zone is a route's pods in one zone.
type Zone struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
	// Share is the planned part of the requests that hold no cookie.
	Share float64 `json:"share"`
}

// Pod is one endpoint of a route.
type Pod struct {
	Name    string  `json:"name,omitempty"`
	Address string  `json:"address"`
	Service string  `json:"service"`
	Zone    string  `json:"zone,omitempty"`
	Share   float64 `json:"share"`
	// Health and Traffic are known only to a running router.
	Health string `json:"health,omitempty"`
	// Note says why it gets less than one might expect.
	Note    string   `json:"note,omitempty"`
	Traffic *Traffic `json:"traffic,omitempty"`
}

// Traffic is what a route or a pod has been sent.
type Traffic struct {
	// Rate counts the requests, or relayed connections, of the last second.
	Rate         int     `json:"rate"`
	InFlight     int     `json:"inFlight"`
	Requests     uint64  `json:"requests"`
	ServerErrors uint64  `json:"serverErrors"`
	ResponseMS   float64 `json:"responseMs"`
}

// TrafficOf reads counters.
func TrafficOf(c *record.Counters) *Traffic {
	t := c.Read(netio.Now())
	return &Traffic{t.Rate, t.Current, t.Exchanges, t.ByClass[5], float64(t.Response.Microseconds()) / 1000}
}

// Failure is the first of Count requests that failed alike within a few seconds.
type Failure struct {
	Time    time.Time `json:"time"`
	Cause   string    `json:"cause"`
	Count   int       `json:"count"`
	Status  int       `json:"status,omitempty"`
	Client  string    `json:"client"`
	Request string    `json:"request"`
	Pod     string    `json:"pod,omitempty"`
	Detail  string    `json:"detail,omitempty"`
	Advice
}

// FailuresOf returns the recent failures in counters, newest first.
func FailuresOf(c *record.Counters) (all []Failure) {
	for _, f := range c.Failures().Recent() {
		if f.Pod == "" && f.Endpoint.IsValid() {
			f.Pod = f.Endpoint.String()
		}
		all = append(all, Failure{
			Time: f.At.Time().UTC(), Cause: causeName(f.Cause), Count: f.Count, Status: f.Status, Client: f.Client.String(),
			Request: strings.TrimSpace(f.Method + " " + f.Host + f.Path), Pod: f.Pod, Detail: f.Detail, Advice: Advise(f.Cause),
		})
	}
	return all
}

// Describe returns a route of the shard, or nil if there is no such route.
func Describe(router *live.Router, id table.ID) *Route {
	return describe(router, router.Judge(), id, nil)
}

// describe leaves out what is not of the rule, if one is given and the route is of a kind that has several.
func describe(router *live.Router, judge *live.Judge, id table.ID, rule *table.Rule) *Route {
	v := router.Compiler.Verdict(id)
	if v == nil {
		return nil
	}
	r := &Route{Name: NameOf(v), Origin: v.Origin.String(), Admitted: v.Admitted, Reason: string(v.Reason), Message: v.Message}
	for _, warning := range v.Warnings {
		r.Warnings = append(r.Warnings, warning.String())
	}
	r.Findings, _ = judge.Route(v)
	route, backends := router.Compiler.Served(id)
	served, ok := router.Proxy.Route(id)
	if route == nil || !ok {
		return r
	}
	r.addCertificates(router, route)
	if v.Auxiliary {
		r.Policies = listeners(route)
		return r
	}
	r.RouterZone, _ = router.Registry.Locality()
	if id.Kind == "" {
		r.Policies = policies(route, backends)
		r.addPods(served.AppendEndpoints(nil), router.Offline)
	} else if served.Route == route && len(served.Backends) == len(backends) { // not while a change is on its way
		rules := distinctRules(route, rule)
		r.Policies = rulePolicies(route, backends, rules)
		r.addPods(endpointsOf(served.Backends, rules), router.Offline)
	}
	if !router.Offline {
		r.Traffic, r.Failures = TrafficOf(served.Counters), FailuresOf(served.Counters)
		r.addLeaving(served.Backends)
	}
	return r
}

// maxCertificates bounds those of one route that are listed.
const maxCertificates = 8

func (r *Route) addCertificates(router *live.Router, route *table.Route) {
	var seen []*table.Certificate
	add := func(c *table.Certificate, own bool) {
		if c != nil && len(seen) < maxCertificates && !slices.Contains(seen, c) {
			seen, r.Certificates = append(seen, c), append(r.Certificates, describeCertificate(c, !own))
		}
	}
	for _, c := range route.Certificates {
		add(c.Certificate, true)
	}
	if route.Termination != table.Edge && route.Termination != table.Reencrypt {
		return
	}
	for i := range route.Rules {
		if rule := &route.Rules[i]; rule.Serves&table.Secure != 0 && rule.Scope == "" {
			add(router.Proxy.Presents(rule.Host))
		}
	}
}

// addLeaving lists the pods that have left the route, until their connections end.
func (r *Route) addLeaving(backends []*upstream.Backend) {
	for _, backend := range backends {
		for _, l := range backend.Leaving() {
			if e := &l.Endpoint; len(r.Pods) < maxPods {
				r.Pods = append(r.Pods, Pod{
					Name: e.Pod, Address: e.Addr.String(), Service: l.Service, Zone: e.Zone,
					Note: "removed; its connections have not ended yet", Traffic: TrafficOf(l.Counters()),
				})
			}
		}
	}
}

func (r *Route) addPods(endpoints []upstream.EndpointStatus, offline bool) {
	zones := map[string]Zone{}
	for _, e := range endpoints {
		zone := zones[e.Endpoint.Zone]
		zones[e.Endpoint.Zone] = Zone{e.Endpoint.Zone, zone.Pods + 1, zone.Share + e.Share}
	}
	r.Zones = slices.SortedFunc(maps.Values(zones), func(a, b Zone) int { return strings.Compare(a.Name, b.Name) })

	if len(endpoints) > maxPods {
		slices.SortStableFunc(endpoints, func(a, b upstream.EndpointStatus) int { return cmp.Compare(b.State, a.State) })
		endpoints, r.MorePods = endpoints[:maxPods], len(endpoints)-maxPods
	}
	for _, e := range endpoints {
		pod := Pod{Name: e.Endpoint.Pod, Address: e.Endpoint.Addr.String(), Service: e.Service, Zone: e.Endpoint.Zone, Share: e.Share}
		judged := live.PodOf(e)
		switch {
		case judged.Fault != "":
			pod.Note = judged.Fault
		case e.Cause != nil:
			pod.Note = e.Cause.Error()
		case e.Drained:
			pod.Note = "drained"
		case e.Endpoint.Terminating:
			pod.Note = "terminating"
		case e.Endpoint.Backup:
			pod.Note = "backup"
		}
		if !offline {
			pod.Health, pod.Traffic = judged.Health, TrafficOf(e.Counters)
		}
		r.Pods = append(r.Pods, pod)
	}
	slices.SortStableFunc(r.Pods, func(a, b Pod) int { return strings.Compare(a.Zone, b.Zone) })
}
