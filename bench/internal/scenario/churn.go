package scenario

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

const changeInterval = 200 * time.Millisecond

// churn changes the routes that carry WebSockets, while all routes are under full load.
func churn(ctx context.Context, e *env) (out result.Outcome, err error) {
	// The pods know twice the routes that the router starts with. The others come and go.
	routes := size(e, 1000, 10)
	st, err := e.stage(keepAlive(site.Site{Termination: site.Edge, Routes: 2 * routes, Services: routes}))
	if err != nil {
		return out, err
	}
	st.Routes = routes
	st.plan.Targets = st.Targets()
	return e.eachRouter(ctx, st, func(en *entrant, out *result.Outcome) error { return e.churn(ctx, en, out) })
}

func (e *env) churn(ctx context.Context, en *entrant, out *result.Outcome) error {
	transport, err := en.transport()
	if err != nil {
		return err
	}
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
	var played turn
	loaded := make(chan error, 1)
	go func() {
		var err error
		played, err = e.play(ctx, en, length)
		loaded <- err
	}()
	delays, megabytes, err := e.keepChanging(ctx, en, client, int(length/changeInterval))
	if err := cmp.Or(<-loaded, err); err != nil {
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
		out.Failures = append(out.Failures, fmt.Sprintf("%s: %.0f of %d WebSockets were dropped", en.name, dropped, len(sockets)))
	}
	en.record(out, "change to served", "ms", delays...)
	en.record(out, "failed requests", "", float64(en.tally.Failed())).Target = result.AtMost(0)
	en.record(out, "dropped WebSockets", "", dropped).Target = result.AtMost(0)
	en.record(out, "rate", "/s", played.rate())
	en.record(out, "p99", "ms", result.Millis(played.tally.Latency(99)))
	en.record(out, "memory, first half", "MB", megabytes[:len(megabytes)/2]...)
	en.record(out, "memory, second half", "MB", megabytes[len(megabytes)/2:]...)
	out.Notes = append(out.Notes, fmt.Sprintf("%s took %d changes with %d WebSockets open.", en.name, len(delays), len(sockets)))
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
		if err := sleep(ctx, time.Until(start.Add(time.Duration(n)*changeInterval))); err != nil {
			return nil, nil, err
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
	request, err := http.NewRequestWithContext(ctx, "GET", url, nil)
	for err == nil {
		var response *http.Response
		if response, err = client.Do(request); err != nil {
			break
		}
		_, err = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if response.StatusCode == want {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return err
}
