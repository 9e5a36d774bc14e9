package metrics

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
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
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxScrapes bounds the memory of scrapes. Further ones wait.
const maxScrapes = 3

// Register adds the series of a part that keeps its own counts.
func (m *Metrics) Register(c ...prometheus.Collector) { m.registry.MustRegister(c...) }

// Handler serves /metrics, and is called once. The access log may be nil.
func (m *Metrics) Handler(router *live.Router, log *accesslog.Logger) http.Handler {
	registry := m.registry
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
func (m *Metrics) write(w io.Writer, standard prometheus.Gatherer, router *live.Router, log *accesslog.Logger) {
	t := &text{Writer: bufio.NewWriterSize(w, 64<<10)}
	families, _ := standard.Gather()
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(t, family)
	}
	s := m.snapshot(router)
	m.writeStock(t, s)
	s.writeTraffic(t)
	s.writePods(t)
	s.writeRoutes(t)
	s.writeControl(t, router.Compiler.Verdicts())
	writeAccessLog(t, log)
	_ = t.Flush()
}

// snapshot is read in one pass, since the format wants each family in one piece.
type snapshot struct {
	*Summary
	router *live.Router
	pods   upstream.Totals
	now    netio.Instant
	routes []routeRow
	// servers is nil above the threshold.
	servers   []row
	endpoints int
}

type routeRow struct {
	row
	route proxy.LiveRoute
	// name holds the labels namespace and route.
	name      string
	available bool
}

func (m *Metrics) snapshot(router *live.Router) *snapshot {
	s := &snapshot{Summary: m.Summary(), router: router, pods: router.Registry.Totals(), now: netio.Now()}
	routes := router.Proxy.Routes()
	slices.SortFunc(routes, func(a, b proxy.LiveRoute) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), strings.Compare(a.Kind, b.Kind))
	})
	s.routes = make([]routeRow, 0, len(routes))

	var endpoints []upstream.EndpointStatus
	for _, route := range routes {
		var up, all int
		for _, backend := range route.Backends {
			itsUp, itsAll := backend.Snapshot().Count()
			up, all = up+itsUp, all+itsAll
		}
		r := routeRow{route: route, name: labels("namespace", route.Namespace, "route", route.Label()), available: up > 0}
		r.labels = `backend="` + backendKinds[route.Termination] + `",` + r.name
		r.Totals, r.http = route.Counters.Read(s.now), route.Termination.IsHTTP()
		for _, backend := range route.Backends {
			queued, peak := backend.Queued()
			r.queued, r.peakQueue = r.queued+queued, r.peakQueue+peak
		}
		r.up = r.available || all == 0 // as in the stock router

		var perEndpoint int
		if m.exports(columnWeight, false) || m.exports(columnLimit, false) {
			r.weight, perEndpoint = weightAndLimit(router, route.ID)
		}
		if s.endpoints += all; s.endpoints <= m.config.ServerThreshold {
			endpoints = route.AppendEndpoints(endpoints[:0])
			s.addServers(&r, endpoints, perEndpoint)
		} else {
			s.servers = nil
		}
		s.routes = append(s.routes, r)
	}
	return s
}

func weightAndLimit(router *live.Router, id table.ID) (weight float64, perEndpoint int) {
	_, backends := router.Compiler.Served(id)
	for _, backend := range backends {
		for _, service := range backend.Services {
			weight, perEndpoint = weight+float64(service.Weight), backend.MaxPerEndpoint
		}
	}
	return weight, perEndpoint
}

func (s *snapshot) addServers(route *routeRow, endpoints []upstream.EndpointStatus, limit int) {
	places := make(map[string]int, len(endpoints))
	for _, e := range endpoints {
		server := e.Endpoint.Addr.Addr().String() + ":" + strconv.Itoa(int(e.Endpoint.Addr.Port()))
		r := row{
			labels: route.name + "," + labels("pod", e.Endpoint.Pod, "server", server, "service", e.Service),
			Totals: e.Counters.Read(s.now), http: route.http, up: e.Up(),
			weight: e.Share * route.weight, limit: limit,
			checkFailures: e.ProbeFailures, downtime: e.Downtime, checkDuration: e.LastProbe,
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
