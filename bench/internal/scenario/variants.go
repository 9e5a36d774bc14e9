package scenario

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

// variant is one of the sites between which a proxy is compared with itself.
type variant struct {
	label string
	site  site.Site
}

// raceVariants runs every proxy on every variant, and compares each with the first.
func (e *env) raceVariants(ctx context.Context, all []proxies.Proxy, variants []variant, target *result.Target) ([]*entrant, error) {
	var entrants []*entrant
	for _, p := range all {
		for _, v := range variants {
			st, err := e.stage(keepAlive(v.site))
			if err != nil {
				return nil, err
			}
			en, err := e.enter(ctx, st, p, e.cores)
			if err != nil {
				return nil, err
			}
			en.name += ", " + v.label
			entrants = append(entrants, en)
		}
	}
	e.chooseGenerator(entrants)
	if err := e.race(ctx, entrants); err != nil {
		return nil, err
	}
	for i, en := range entrants {
		if first := entrants[i-i%len(variants)]; en != first {
			e.Figures = append(e.Figures, efficiency.ratio(en, first, en.ours(target)))
		}
	}
	return entrants, nil
}

// manyRoutes keeps the pods the same, so that only the table grows. A pod for
// each route would take more descriptors than a process usually has.
func manyRoutes(ctx context.Context, e *env) error {
	counts := size(e, []int{100, 10_000, 100_000}, []int{10, 100})
	var variants []variant
	for _, n := range counts {
		variants = append(variants, variant{result.Grouped(strconv.Itoa(n)) + " routes", site.Site{Routes: n, Services: counts[0]}})
	}
	entrants, err := e.raceVariants(ctx, e.routers(), variants, result.AtLeast(0.9))
	if err != nil {
		return err
	}
	// The largest table is held to ten times the one before.
	record := func(i int, name, unit string, value float64) {
		largest := i%len(counts) == len(counts)-1
		e.Add(entrants[i].name, name, unit, value).Key = largest
		if largest {
			e.Figures = append(e.Figures, e.recorded(name).ratio(entrants[i], entrants[i-1], result.AtMost(10)))
		}
	}
	for i, en := range entrants {
		record(i, "time to load", "s", en.Startup.Seconds())
	}
	for i, en := range entrants {
		peak, err := en.PeakMemory()
		if err != nil {
			return err
		}
		record(i, "peak resident memory", "MB", float64(peak)/1e6)
	}
	return nil
}

// asKind sends the same requests through Routes, through objects of another
// kind, and through selective ones.
func asKind(kind site.Kind, label, selectiveLabel string) runner {
	simple := plain
	simple.Kind = kind
	selective := simple
	selective.Selective = true
	return func(ctx context.Context, e *env) error {
		_, err := e.raceVariants(ctx, e.routers(), []variant{{"Routes", plain}, {label, simple}, {selectiveLabel, selective}}, result.AtLeast(0.97))
		return err
	}
}

func accessLog(ctx context.Context, e *env) error {
	logged := plain
	logged.AccessLog = true
	entrants, err := e.raceVariants(ctx, e.routersAndHAProxies(), []variant{{"no log", plain}, {"JSON log", logged}}, result.AtLeast(0.9))
	if err != nil {
		return err
	}
	entrants = slices.DeleteFunc(entrants, func(en *entrant) bool { return !en.stage.AccessLog })
	e.compare(entrants, efficiency, nil)
	// A log that drops its lines would be cheap.
	for _, en := range entrants {
		lines, err := en.loggedLines(ctx)
		if err != nil {
			return err
		}
		figure := e.Add(en.name, "requests logged", "%", 100*float64(lines)/float64(en.stage.pods.Requests()))
		figure.Target, figure.Key = en.ours(result.AtLeast(99.9)), true
	}
	return nil
}

// loggedLines stops the proxy, and counts the lines of JSON in its access log.
func (en *entrant) loggedLines(ctx context.Context) (lines int, err error) {
	if err := en.finish(ctx); err != nil {
		return 0, err
	}
	file, err := os.Open(en.AccessLog)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	scanner := bufio.NewScanner(file)
	for scanner.Scan() {
		if json.Valid(scanner.Bytes()) {
			lines++
		}
	}
	return lines, scanner.Err()
}

// collector counts the requests whose spans reach it.
type collector struct{ requests atomic.Int64 }

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var traces tracepb.TracesData // An export has the same fields.
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &traces) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	for _, resource := range traces.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				if span.GetKind() == tracepb.Span_SPAN_KIND_SERVER {
					c.requests.Add(1)
				}
			}
		}
	}
}

func tracing(ctx context.Context, e *env) error {
	spans := new(collector)
	server := httptest.NewServer(spans)
	defer server.Close()

	traced := plain
	traced.Collector = server.URL
	entrants, err := e.raceVariants(ctx, e.routers(), []variant{{"no tracing", plain}, {"tracing 1%", traced}}, result.AtLeast(0.97))
	if err != nil {
		return err
	}
	// A tracer that drops its spans would be cheap.
	var requests int64
	for _, en := range entrants {
		if en.stage.Collector == "" {
			continue
		}
		if err := en.finish(ctx); err != nil {
			return err
		}
		requests += en.stage.pods.Requests()
	}
	e.Add(entrants[len(entrants)-1].name, "requests traced", "%", 100*float64(spans.requests.Load())/float64(requests)).Target = result.AtLeast(90 * site.TraceRatio)
	return nil
}
