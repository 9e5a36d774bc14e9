// Package sickzone measures what clients lose when pods stay up and fail. Six pods
// stand in three zones, and the proxy is in the first.
//
// It must run as root of a network namespace of its own.
package sickzone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

// Config describes a run.
type Config struct {
	// Proxies other than zonerouter and HAProxy are left out.
	Proxies []proxies.Proxy
	Dir     string
	// Fault is how long each lasts, and Return how long traffic is given to come home.
	Fault, Return time.Duration
}

type fault struct {
	name, sick string
	sickness   zonelab.Sickness
	rate       int
}

var faults = []fault{
	{"own zone answers 503, 5/s", home, zonelab.Failing, 5},
	{"own zone answers 503, 40/s", home, zonelab.Failing, 40},
	{"one own pod answers 503, 40/s", home + "1", zonelab.Failing, 40},
	{"own zone hangs, 80/s", home, zonelab.Hanging, 80},
}

const (
	home = "a"
	// patience is how long a client would wait.
	patience = 3 * time.Second
	// The namespace is the benchmark's own, so these ports are free.
	addr, httpPort, httpsPort, statsPort = "127.0.0.1:" + httpPort, "19080", "19443", "19936"
)

// Run gives each proxy each fault once.
func Run(ctx context.Context, c Config) (outcome result.Outcome, err error) {
	for _, f := range faults {
		for _, p := range c.Proxies {
			if p.Kind != proxies.Zonerouter && p.Kind != proxies.HAProxy {
				continue
			}
			figures, err := c.play(ctx, p, f)
			if err != nil {
				return outcome, fmt.Errorf("%s, %s: %w", p.Name, f.name, err)
			}
			outcome.Figures = append(outcome.Figures, figures...)
		}
	}
	outcome.Notes = []string{fmt.Sprintf("Each fault lasts %v. A request fails by its status, or by taking over %v.", c.Fault, patience)}
	return outcome, nil
}

func (c Config) play(ctx context.Context, p proxies.Proxy, f fault) (figures []result.Figure, err error) {
	lab, err := zonelab.Start(2, 2, 2)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	spec, err := c.configure(p, lab)
	if err != nil {
		return nil, err
	}
	proxy, err := child.Start(spec)
	if err != nil {
		return nil, err
	}
	defer proxy.Stop()
	client := zonelab.NewClient(addr)
	if err := proxy.Await(ctx, func() error { _, err := client.Do(""); return err }); err != nil {
		return nil, err
	}

	lab.Sicken(f.sick, f.sickness)
	traffic := zonelab.Send(addr, f.rate, 0)
	select {
	case <-ctx.Done():
	case <-time.After(c.Fault):
	}
	healed := traffic.Elapsed()
	lab.Heal()
	var back []float64
	if p.Kind == proxies.Zonerouter {
		back = c.awaitHome(ctx, traffic, healed)
	}

	var failed, lateFailed, late float64
	for _, r := range traffic.Stop() {
		lost := r.Sent < healed && (r.Err != nil || r.Latency > patience)
		if lost {
			failed++
		}
		if r.Sent >= healed/2 && r.Sent < healed {
			if late++; lost {
				lateFailed++
			}
		}
	}
	figures = []result.Figure{
		{Proxy: p.Name, Name: f.name + ": failed", Unit: "requests", Values: []float64{failed}},
		{Proxy: p.Name, Name: f.name + ": failed in the second half", Unit: "%", Values: []float64{100 * lateFailed / max(late, 1)}},
	}
	if p.Kind == proxies.Zonerouter {
		figures[1].Target = result.AtMost(10)
		figures = append(figures, result.Figure{Proxy: p.Name, Name: f.name + ": home again after", Unit: "s", Values: back, Target: result.AtMost(35)})
	}
	return figures, ctx.Err()
}

// awaitHome returns the seconds until a run of requests stays in the zone, or none if it never does.
func (c Config) awaitHome(ctx context.Context, traffic *zonelab.Traffic, healed time.Duration) []float64 {
	const run = 20
	for ; ctx.Err() == nil && traffic.Elapsed() < healed+c.Return; time.Sleep(100 * time.Millisecond) {
		latest := traffic.Since(healed)
		latest = latest[max(len(latest)-run, 0):]
		if len(latest) == run && !slices.ContainsFunc(latest, func(r zonelab.Request) bool { return r.Zone != home }) {
			return []float64{(latest[run-1].Sent - healed).Seconds()}
		}
	}
	return nil
}

func (c Config) configure(p proxies.Proxy, lab *zonelab.Lab) (child.Spec, error) {
	spec := child.Spec{Path: p.Path, Log: filepath.Join(c.Dir, p.Name+".log")}
	if p.Kind == proxies.Zonerouter {
		spec.Env = []string{"STATS_PORT=" + statsPort}
		spec.Args = []string{
			"--bind-address", "127.0.0.1", "--http-port", httpPort, "--https-port", httpsPort, "--drain-timeout", "1s",
			"--zone", home, "--router-zones", "a,b,c", "--route", zonelab.Host + "=" + lab.Endpoints(),
		}
		return spec, nil
	}
	// These are the stock router's settings for a route with several pods.
	config := "listen zones\n  mode http\n  bind " + addr + "\n  balance random\n  option redispatch\n" +
		"  timeout connect 5s\n  timeout client 30s\n  timeout server 30s\n"
	for _, pod := range lab.Pods {
		config += fmt.Sprintf("  server %s %s check inter 5s\n", pod.Name, pod.Addr)
	}
	file := filepath.Join(c.Dir, "haproxy.cfg")
	spec.Args = []string{"-db", "-f", file}
	return spec, os.WriteFile(file, []byte(config), 0o644)
}
