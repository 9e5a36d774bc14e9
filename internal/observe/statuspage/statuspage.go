// Package statuspage is the status page and the JSON API that feeds it.
//
// The page is static files, embedded as they are written: there is no build step,
// and nothing is loaded from elsewhere. It polls the API, and works out rates from
// the totals of successive answers, so a router that nobody watches does no work.
package statuspage

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"time"

	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/observe/metrics"
	"github.com/zonerouter/zonerouter/internal/table"
)

//go:embed static
var embedded embed.FS

// maxCalls bounds the calls that work at once, since some visit every route.
const maxCalls = 2

// Zones is the demo's made-up site, whose zones the page may switch off. A real
// router has none, and its page is read-only.
type Zones interface {
	Failed() []string
	SetFault(zone, fault string) error
}

// Config says what the page shows.
type Config struct {
	// Name is the router's.
	Name    string
	Router  *live.Router
	Metrics *metrics.Metrics
	// Demo is nil but in the demo.
	Demo Zones
}

type api struct {
	Config
	started time.Time
	turns   chan struct{}
}

// Handler serves the page at /, and the API under /api/.
func Handler(c Config) http.Handler {
	a := &api{Config: c, started: time.Now(), turns: make(chan struct{}, maxCalls)}
	static, _ := fs.Sub(embedded, "static") // it fails only for an invalid name
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(static))
	mux.Handle("GET /api/overview", call(a, a.overview))
	mux.Handle("GET /api/routes", call(a, a.routes))
	mux.Handle("GET /api/route", call(a, a.route))
	mux.Handle("GET /api/explain", call(a, a.explain))
	if c.Demo != nil {
		mux.Handle("POST /api/demo", call(a, a.switchZone))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		// Trusted types make the browser itself refuse to turn any text into markup.
		h.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// refusal is why a call was not answered.
type refusal struct {
	status int
	why    string
}

func badRequest(why string) *refusal { return &refusal{http.StatusBadRequest, why} }

// call gives its turn back before it writes, so a slow reader holds up nobody.
func call[T any](a *api, answer func(*http.Request) (T, *refusal)) http.HandlerFunc {
	inTurn := func(r *http.Request) (value T, refused *refusal) {
		select {
		case a.turns <- struct{}{}:
			defer func() { <-a.turns }()
			return answer(r)
		case <-r.Context().Done():
			return value, &refusal{http.StatusServiceUnavailable, "the call was cancelled"}
		}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		value, refused := inTurn(r)
		if refused != nil {
			http.Error(w, refused.why, refused.status)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // it fails only when the client has gone
	}
}

func (a *api) route(r *http.Request) (*explain.Route, *refusal) {
	route := explain.Describe(a.Router, table.ID{Kind: r.FormValue("kind"), Namespace: r.FormValue("namespace"), Name: r.FormValue("name")})
	if route == nil {
		return nil, &refusal{http.StatusNotFound, "this router has no such route"}
	}
	return route, nil
}

func (a *api) explain(r *http.Request) (*explain.Report, *refusal) {
	report, err := explain.Explain(a.Router, explain.FromValues(r.URL.Query()))
	if err != nil {
		return nil, badRequest(err.Error())
	}
	if err := a.Router.Unready(); err != nil {
		report.Caution("The router is not ready: %v.", err)
	}
	if stale := a.Router.Stale(); stale > 0 {
		report.Caution("The router's watch of the cluster has been broken for %s, so its routes and pods may be out of date.", stale.Round(time.Second))
	}
	return report, nil
}

// switchZone returns the zones that are now failed.
func (a *api) switchZone(r *http.Request) ([]string, *refusal) {
	if err := a.Demo.SetFault(r.FormValue("zone"), r.FormValue("fault")); err != nil {
		return nil, badRequest(err.Error())
	}
	return a.Demo.Failed(), nil
}
