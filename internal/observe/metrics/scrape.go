package metrics

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzhttp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"

	"github.com/zonerouter/zonerouter/internal/observe/accesslog"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/observe/record"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxScrapes bounds the memory of scrapes. Further ones wait.
const maxScrapes = 3

// Handler serves /metrics. The access log may be nil.
func (m *Metrics) Handler(router live.Router, log *accesslog.Logger) http.Handler {
	registry := prometheus.NewRegistry()
	scrapes := prometheus.NewCounter(prometheus.CounterOpts{Name: "haproxy_exporter_total_scrapes", Help: "Scrapes so far."})
	registry.MustRegister(
		scrapes,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		// This process is also what the stock router's HAProxy was.
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{
			Namespace: "haproxy", PidFn: func() (int, error) { return os.Getpid(), nil },
		}),
	)
	turns := make(chan struct{}, maxScrapes)
	scrape := func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-r.Context().Done():
			return
		}
		scrapes.Inc()
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		m.write(w, registry, router, log)
	}
	return promhttp.InstrumentMetricHandler(registry, gzhttp.GzipHandler(http.HandlerFunc(scrape)))
}

// write ignores errors: the scraper has gone, or a collector has given what it could.
func (m *Metrics) write(w io.Writer, standard prometheus.Gatherer, router live.Router, log *accesslog.Logger) {
	t := &text{Writer: bufio.NewWriterSize(w, 64<<10)}
	families, _ := standard.Gather()
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(t, family)
	}
	s := m.snapshot(router)
	m.writeStock(t, s)
	s.writeTraffic(t)
	s.writeRoutes(t)
	s.writeControl(t, router.Verdicts())
	writeAccessLog(t, log)
	_ = t.Flush()
}

// snapshot is read in one pass, since the format wants each family in one piece.
type snapshot struct {
	*Summary
	live.State
	now    netio.Instant
	routes []routeRow
	// servers is nil above the threshold.
	servers   []row
	endpoints int
	health    map[zoneHealth]int
}

type routeRow struct {
	row
	route live.Route
	// name holds the labels namespace and route.
	name      string
	available bool
}

type zoneHealth struct{ zone, health string }

func (m *Metrics) snapshot(router live.Router) *snapshot {
	s := &snapshot{Summary: m.Summary(), State: router.State(), now: netio.Now(), health: map[zoneHealth]int{}}
	routes := slices.SortedFunc(router.Routes(), func(a, b live.Route) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	s.routes = make([]routeRow, 0, len(routes))

	seen := map[netip.AddrPort]bool{} // an endpoint may be on several routes
	var endpoints []live.Endpoint
	for _, route := range routes {
		r := routeRow{route: route, name: labels("namespace", route.Namespace, "route", route.Name)}
		r.labels = `backend="` + backendKinds[route.Termination] + `",` + r.name
		r.Totals, r.http = route.Counters.Read(s.now), route.Termination.IsHTTP()
		endpoints, r.queued = route.Endpoints(endpoints[:0])
		for _, e := range endpoints {
			r.available = r.available || e.Up
			if !seen[e.Addr] {
				seen[e.Addr] = true
				s.health[zoneHealth{e.Zone, e.Health}]++
			}
		}
		r.up = r.available || len(endpoints) == 0 // as in the stock router
		for _, service := range route.Backend.Services {
			r.weight += float64(service.Weight)
		}
		if s.endpoints += len(endpoints); s.endpoints <= m.config.ServerThreshold {
			s.addServers(&r, endpoints)
		} else {
			s.servers = nil
		}
		s.routes = append(s.routes, r)
	}
	return s
}

func (s *snapshot) addServers(route *routeRow, endpoints []live.Endpoint) {
	places := make(map[string]int, len(endpoints))
	for _, e := range endpoints {
		server := e.Addr.Addr().String() + ":" + strconv.Itoa(int(e.Addr.Port()))
		r := row{
			labels: route.name + "," + labels("pod", e.Pod, "server", server, "service", e.Service),
			Totals: e.Counters.Read(s.now), http: route.http, up: e.Up, queued: e.Queued,
			weight: e.Share * route.weight, limit: route.route.Backend.MaxPerEndpoint,
			checkFailures: e.CheckFailures, downtime: e.Downtime, checkDuration: e.CheckDuration,
		}
		// A service may give one port of a pod two names. Their labels are the same.
		if place, twin := places[r.labels]; twin {
			s.servers[place].add(&r.Totals)
			continue
		}
		places[r.labels] = len(s.servers)
		s.servers = append(s.servers, r)
	}
}

func (r *row) add(t *record.Totals) {
	for class, n := range t.ByClass {
		r.ByClass[class] += n
	}
	r.Current, r.Rate = r.Current+t.Current, r.Rate+t.Rate
	r.Exchanges, r.Reused = r.Exchanges+t.Exchanges, r.Reused+t.Reused
	r.In, r.Out = r.In+t.In, r.Out+t.Out
	r.ConnectErrors, r.ResponseErrors = r.ConnectErrors+t.ConnectErrors, r.ResponseErrors+t.ResponseErrors
	r.Retries += t.Retries
}
