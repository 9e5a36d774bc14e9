package scenario

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
	"github.com/zonerouter/zonerouter/internal/pause"
)

const changeInterval = 200 * time.Millisecond

// churn changes the routes that carry WebSockets, while all routes are under full load.
func churn(ctx context.Context, e *env) error {
	routes := size(e, 1000, 10)
	w := workload{Site: site.Site{Termination: site.Edge, Routes: routes, Services: routes}, spareRoutes: routes}
	return e.eachRouter(ctx, w, func(en *entrant) error { return e.churn(ctx, en) })
}

func (e *env) churn(ctx context.Context, en *entrant) (err error) {
	transport := en.transport()
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: requestTimeout}
	sockets := make([]*websocket.Conn, size(e, 500, 5))
	for i := range sockets {
		//nolint:bodyclose // The socket owns the response.
		if sockets[i], _, err = websocket.Dial(ctx, "wss://"+en.stage.Route(i).Host, &websocket.DialOptions{HTTPClient: client}); err != nil {
			return err
		}
		defer sockets[i].CloseNow() //nolint:errcheck // It has been judged by then.
		sockets[i].CloseRead(ctx)
	}

	length := max(time.Duration(e.Rounds)*e.Duration, 2*changeInterval)
	finish := meanwhile(func() (turn, error) { return e.play(ctx, en, length) })
	delays, megabytes, err := e.keepChanging(ctx, en, client, int(length/changeInterval))
	played, playErr := finish()
	if err := cmp.Or(playErr, err); err != nil {
		return err
	}

	dropped := 0.0
	for _, socket := range sockets {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		if socket.Ping(ctx) != nil {
			dropped++
		}
		cancel()
	}
	if dropped > 0 {
		e.Failures = append(e.Failures, fmt.Sprintf("%s: %.0f of %d WebSockets were dropped", en.name, dropped, len(sockets)))
	}
	e.Add(en.name, "change to served", "ms", delays...)
	e.Add(en.name, "failed requests", "", float64(en.tally.Failed())).Target = result.AtMost(0)
	e.Add(en.name, "dropped WebSockets", "", dropped).Target = result.AtMost(0)
	e.Add(en.name, "rate", "/s", played.rate())
	e.Add(en.name, "p99", "ms", result.Millis(played.tally.Latency(99)))
	e.Add(en.name, "memory, first half", "MB", megabytes[:len(megabytes)/2]...)
	e.Add(en.name, "memory, second half", "MB", megabytes[len(megabytes)/2:]...)
	e.note("%s took %d changes with %d WebSockets open.", en.name, len(delays), len(sockets))
	return nil
}

// keepChanging gives a service a second pod and a second route, takes them away
// again, and moves on to the next. It returns how long each change took to be
// served, and the router's memory after it.
func (e *env) keepChanging(ctx context.Context, en *entrant, client *http.Client, changes int) (delays, megabytes []float64, err error) {
	base, grown := en.stage.Site, en.stage.Site
	grown.Pods++
	start := time.Now().Add(e.Warmup)
	for n := range changes {
		if !pause.For(ctx, time.Until(start.Add(time.Duration(n)*changeInterval))) {
			return nil, nil, ctx.Err()
		}
		service := n / 2 % base.Services
		extra := grown.Route(base.Routes + service)
		routes, want := []site.Route{grown.Route(service), extra}, http.StatusOK
		if n%2 == 1 {
			routes, want = []site.Route{base.Route(service)}, http.StatusServiceUnavailable
		}
		began := time.Now()
		if err := en.Publish(base, routes...); err != nil {
			return nil, nil, err
		}
		if err := awaitStatus(ctx, client, "https://"+extra.Host, want); err != nil {
			return nil, nil, fmt.Errorf("change %d was not served: %w", n+1, err)
		}
		delays = append(delays, result.Millis(time.Since(began)))
		resident, err := en.Memory()
		if err != nil {
			return nil, nil, err
		}
		megabytes = append(megabytes, float64(resident)/1e6)
		if n%10 == 9 {
			e.say("%s: %d of %d changes", en.name, n+1, changes)
		}
	}
	return delays, megabytes, nil
}

func awaitStatus(ctx context.Context, client *http.Client, url string, want int) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for ; ; time.Sleep(time.Millisecond) {
		if page, err := load.Get(ctx, client, url); page.Status == want {
			return nil
		} else if page.Status == 0 {
			return err
		}
	}
}
