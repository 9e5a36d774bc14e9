package scenario

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/origin"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/site"
)

const requestTimeout = 20 * time.Second

// workload is a site and the way its clients behave. What it leaves at zero is
// 1,000 routes with a pod each, 1 KiB, 64 requests in flight.
type workload struct {
	site.Site
	// close makes a connection for each request.
	close       bool
	connections int
	// visit makes a connection, to one route, for so many requests.
	visit int
	// spareRoutes are known to the pods, but a proxy starts without them.
	spareRoutes int
}

// stage is a workload whose pods are running.
type stage struct {
	site.Site
	pods *origin.Origin
	plan load.Plan
}

// stage starts a workload's pods, and moves the harness off the proxy's cores.
func (e *env) stage(w workload) (*stage, error) {
	s := w.Site
	s.Routes = cmp.Or(s.Routes, size(e, 1000, 10))
	s.Services = cmp.Or(s.Services, s.Routes)
	s.Pods = cmp.Or(s.Pods, 1)
	s.Body = cmp.Or(s.Body, 1024)
	var err error
	if s.Dir, err = os.MkdirTemp(e.dir, "site"); err != nil {
		return nil, err
	}
	if err := errors.Join(s.Issue(), child.Confine(e.load)); err != nil {
		return nil, err
	}
	known := s
	known.Routes += w.spareRoutes
	pods, err := origin.Start(known)
	if err != nil {
		return nil, err
	}
	e.cleanups = append(e.cleanups, pods.Close)
	s.PodPort = pods.Port()
	plan := load.Plan{
		Protocol: s.Protocol, Targets: s.Targets(), Headers: s.Headers(),
		Connections: cmp.Or(w.connections, 64), Close: w.close, Visit: w.visit,
		OneHost: s.Termination == site.Passthrough || w.visit > 0,
		Timeout: requestTimeout, Status: 200, Body: s.Content(),
	}
	if s.Protocol != load.HTTP1 {
		plan.Connections, plan.Streams = 8, 16
	}
	plan.Connections = size(e, plan.Connections*e.Threads, 4)
	return &stage{Site: s, pods: pods, plan: plan}, nil
}

// entrant is a proxy that is serving a stage, and what it has scored.
type entrant struct {
	name, kind string
	*proxies.Instance
	cores cores
	// beside, if set, takes the same load again at the same time, and its cost is counted in.
	beside *proxies.Instance
	stage  *stage
	plan   load.Plan
	// program makes its load; nil means the harness itself.
	program *load.Program
	turns   []turn
	tally   *load.Tally
}

// enter starts a proxy, checks its work, and has it serve every route once.
func (e *env) enter(ctx context.Context, st *stage, p proxies.Proxy, on cores) (*entrant, error) {
	instance, err := p.Start(ctx, st.Site, on.proxy)
	if err != nil {
		return nil, err
	}
	e.cleanups = append(e.cleanups, instance.Stop)
	en := &entrant{name: p.Name, kind: p.Kind, Instance: instance, cores: on, stage: st, plan: st.plan, tally: load.NewTally()}
	en.plan.Addr, en.plan.TLS = instance.Addr, st.LoadTLS()
	if p.Kind == proxies.Traefik { // It listens, and even reports health, before it serves its routes.
		starting, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		_ = instance.Await(starting, func() error { return en.inspect(starting) }) // The next call says what is wrong.
	}
	if err = en.inspect(ctx); err == nil {
		err = en.prime(ctx)
	}
	if err == nil && st.Resume {
		err = en.demandResumption()
	}
	if err != nil {
		return nil, instance.Explain(fmt.Errorf("%s does not do the work: %w", p.Name, err))
	}
	return en, nil
}

// enterAll stages a workload, enters each of the proxies that can serve it, and notes the others.
func (e *env) enterAll(ctx context.Context, w workload, all ...proxies.Proxy) ([]*entrant, error) {
	st, err := e.stage(w)
	if err != nil {
		return nil, err
	}
	var entrants []*entrant
	for _, p := range all {
		if lacks := p.Lacks(st.Site); lacks != "" {
			e.note("%s is left out: it lacks %s.", p.Name, lacks)
			continue
		}
		en, err := e.enter(ctx, st, p, e.cores)
		if err != nil {
			return nil, err
		}
		entrants = append(entrants, en)
	}
	return entrants, nil
}

// eachRouter starts each zonerouter for a workload, and calls body.
func (e *env) eachRouter(ctx context.Context, w workload, body func(*entrant) error) error {
	st, err := e.stage(w)
	if err != nil {
		return err
	}
	for _, router := range e.routers() {
		en, err := e.enter(ctx, st, router, e.cores)
		if err != nil {
			return err
		}
		if err := body(en); err != nil {
			return err
		}
		en.Stop()
		e.account(en)
	}
	return nil
}

// finish has the proxy stop as it would in service, and so flush its log and its spans.
func (en *entrant) finish(ctx context.Context) error {
	en.Interrupt()
	select {
	case <-en.Exited():
	case <-ctx.Done():
	}
	return ctx.Err()
}

// transport returns an ordinary client's, that sends every host to the entrant.
func (en *entrant) transport() *http.Transport {
	return &http.Transport{
		TLSClientConfig: en.stage.ClientTLS(), ForceAttemptHTTP2: en.stage.Protocol != load.HTTP1,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, en.Addr)
		},
	}
}

// inspect checks what the pods cannot see: the certificate, the terms of TLS,
// the cookie, and that a selective rule is so.
func (en *entrant) inspect(ctx context.Context) error {
	transport := en.transport()
	defer transport.CloseIdleConnections()
	st, route := en.stage, en.stage.Route(0)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, "GET", st.Scheme()+"://"+route.Host+st.Target(0).Path, nil)
	if err != nil {
		return err
	}
	for _, h := range st.Headers() {
		request.Header.Set(h.Name, h.Value)
	}
	if st.GRPC() {
		const emptyMessage = "\x00\x00\x00\x00\x00"
		request.Method, request.Body = "POST", io.NopCloser(strings.NewReader(emptyMessage))
		request.Header.Set("Content-Type", "application/grpc")
	}
	response, err := load.Fetch(transport.RoundTrip, request)
	if err != nil {
		return err
	}
	if t := response.TLS; t != nil && (t.Version != site.Version || t.CipherSuite != site.Cipher || t.CurveID != st.Group()) {
		return fmt.Errorf("it chose %s, %s and %v, unlike the others", tls.VersionName(t.Version), tls.CipherSuiteName(t.CipherSuite), t.CurveID)
	}
	seesHTTP := en.kind != proxies.Relay && st.Termination != site.Passthrough
	if seesHTTP && !strings.HasPrefix(response.Header.Get("Set-Cookie"), route.Cookie()+"=") {
		return errors.New("it sets no sticky cookie")
	}
	if !st.Selective {
		return nil
	}
	other := request.Clone(ctx)
	other.URL.Path, other.Header = "/", http.Header{}
	switch refusal, err := load.Fetch(transport.RoundTrip, other); refusal.Status {
	case 0:
		return err
	case http.StatusOK:
		return errors.New("it serves a request that its rule should not match")
	}
	return nil
}

// prime fills the proxy's pools, and proves that every route reaches its own pod.
func (en *entrant) prime(ctx context.Context) error {
	plan := en.plan
	plan.Once, plan.Duration, plan.Close = true, 5*time.Minute, plan.OneHost || en.stage.Resume
	if err := en.visitAll(ctx, plan); err != nil || en.stage.Pods == 1 || en.stage.Termination == site.Passthrough {
		return err
	}
	// Pods are chosen at random, so it takes several requests to reach each.
	plan.Close, plan.OneHost, plan.Visit, plan.Targets = false, false, 0, slices.Repeat(plan.Targets, en.stage.Pods)
	return en.visitAll(ctx, plan)
}

// demandResumption fails any further handshake that is a full one, and tries the first.
func (en *entrant) demandResumption() error {
	en.plan.Resumed = true
	conn, err := en.plan.Dial(en.plan.Targets[0].Host)
	if err == nil {
		conn.Close()
	}
	return err
}

func (en *entrant) visitAll(ctx context.Context, plan load.Plan) error {
	en.stage.pods.Reached()
	tally, err := load.Run(ctx, plan)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if tally.Failed() > 0 {
		return errors.New(strings.Join(tally.Failures(), "; "))
	}
	if reached := en.stage.pods.Reached(); reached != en.stage.Routes {
		return fmt.Errorf("only %d of %d routes reached a pod", reached, en.stage.Routes)
	}
	return nil
}
