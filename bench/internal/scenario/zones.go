package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

// home is the proxy's own zone.
const home = "a"

// inZones starts six pods in three zones and a proxy before them, and calls body.
func (e *env) inZones(ctx context.Context, p proxies.Proxy, body func(*zonelab.Lab, *child.Process) error) (err error) {
	lab, err := zonelab.Start(2, 2, 2)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	// These are the stock router's settings for a route with several pods.
	config := "listen zones\n  mode http\n  bind " + fixedHTTP + "\n  balance random\n  option redispatch\n" +
		"  timeout connect 5s\n  timeout client 30s\n  timeout server 30s\n"
	for _, pod := range lab.Pods {
		config += fmt.Sprintf("  server %s %s check inter 5s\n", pod.Name, pod.Addr)
	}
	spec, err := e.unstaged(p, config, "--bind-address", "127.0.0.1", "--zone", home, "--router-zones", "a,b,c", "--route", zonelab.Host+"="+lab.Endpoints())
	if err != nil {
		return err
	}
	client := zonelab.NewClient(fixedHTTP)
	process, err := child.Launch(ctx, spec, func() error { _, err := client.Do(""); return err })
	if err != nil {
		return err
	}
	defer process.Stop()
	return body(lab, process)
}

// settling is how long after the loss requests may still be slow.
const settling = 2 * time.Second

// zoneLoss measures what clients see when the router's own zone vanishes without
// a word, and comes back. nftables drops the zone's packets, and the router's
// configuration is left as it is. A missed target is a figure, and not an error.
func zoneLoss(ctx context.Context, e *env, router proxies.Proxy) error {
	return e.inZones(ctx, router, func(lab *zonelab.Lab, process *child.Process) error {
		var t timeline
		traffic := zonelab.Send(fixedHTTP, size(e, 500, 100), 0)
		for _, phase := range []struct {
			length time.Duration
			end    *time.Duration
			then   func() error
		}{
			{size(e, 4*time.Second, 300*time.Millisecond), &t.lost, func() error { return lab.Break(home, zonelab.Silent) }},
			{size(e, 8*time.Second, time.Second), &t.back, lab.Mend},
			{size(e, 8*time.Second, 300*time.Millisecond), &t.end, func() error { return nil }},
		} {
			pause.For(ctx, phase.length)
			*phase.end = traffic.Elapsed() // It is read before the change, which errs against the router.
			if err := cmp.Or(ctx.Err(), phase.then()); err != nil {
				process.Stop() // which ends the requests that wait
				traffic.Stop()
				return err
			}
		}
		t.requests = traffic.Stop()
		out := t.outcome()
		e.Figures, e.Timeline, e.Notes = append(e.Figures, out.Figures...), out.Timeline, out.Notes
		return nil
	})
}

type timeline struct {
	requests        []zonelab.Request
	lost, back, end time.Duration
}

func (t timeline) outcome() result.Outcome {
	o := result.Outcome{Timeline: &result.Timeline{Marks: []result.Mark{
		{At: t.lost, Label: "zone " + home + " vanishes"}, {At: t.back, Label: "zone " + home + " returns"},
	}}}
	var failed, delayed, before, crossed float64
	var all, settled, returns []time.Duration
	for _, r := range t.requests {
		o.Timeline.Requests = append(o.Timeline.Requests, result.Request{Sent: r.Sent, Latency: r.Latency, Zone: r.Zone, Failed: r.Err != nil})
		all = append(all, r.Latency)
		if r.Err != nil {
			failed++
		}
		if r.Latency > 100*time.Millisecond {
			delayed++
		}
		switch {
		case r.Sent < t.lost && r.Sent+r.Latency < t.lost && r.Err == nil:
			if before++; r.Zone != home {
				crossed++
			}
		case r.Sent >= t.back && r.Zone == home:
			returns = append(returns, r.Sent-t.back)
		}
		if r.Sent > t.lost+settling {
			settled = append(settled, r.Latency)
		}
	}

	o.Add("", "failed GETs", "requests", failed).Target = result.AtMost(0)
	o.Add("", "GETs over 100 ms", "requests", delayed)
	if len(all) > 0 {
		o.Add("", "slowest GET", "ms", 1000*slices.Max(all).Seconds()).Target = result.AtMost(1000)
	}
	if len(settled) > 0 {
		o.Add("", "slowest GET sent 2 s or more after the loss", "ms", 1000*slices.Max(settled).Seconds()).Target = result.AtMost(100)
	}
	if before > 0 {
		o.Add("", "crossing a zone before the loss", "%", 100*crossed/before).Target = result.AtMost(2)
	}
	// A figure without a value misses its target.
	comeback := o.Add("", "own zone used again after", "s")
	comeback.Target = result.AtMost(5)
	if len(returns) > 0 {
		comeback.Values = []float64{slices.Min(returns).Seconds()}
	} else {
		o.Notes = append(o.Notes, fmt.Sprintf("The zone was not used again in the %.1f s that the run lasted after its return.", (t.end-t.back).Seconds()))
	}
	return o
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

// patience is how long a client would wait.
const patience = 3 * time.Second

// sickZone measures what clients lose when pods stay up and fail. Each proxy gets each fault once.
func sickZone(ctx context.Context, e *env) error {
	length := size(e, 20*time.Second, 200*time.Millisecond)
	for _, f := range faults {
		for _, p := range e.routersAndHAProxies() {
			if err := e.inZones(ctx, p, func(lab *zonelab.Lab, _ *child.Process) error { return e.sicken(ctx, p, lab, f, length) }); err != nil {
				return fmt.Errorf("%s, %s: %w", p.Name, f.name, err)
			}
		}
	}
	e.note("Each fault lasts %v. A request fails by its status, or by taking over %v.", length, patience)
	return nil
}

func (e *env) sicken(ctx context.Context, p proxies.Proxy, lab *zonelab.Lab, f fault, length time.Duration) error {
	lab.Sicken(f.sick, f.sickness)
	traffic := zonelab.Send(fixedHTTP, f.rate, 0)
	pause.For(ctx, length)
	healed := traffic.Elapsed()
	lab.Heal()
	var back []float64
	if p.Kind == proxies.Zonerouter {
		back = e.awaitHome(ctx, traffic, healed)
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
	e.Add(p.Name, f.name+": failed", "requests", failed)
	share := e.Add(p.Name, f.name+": failed in the second half", "%", 100*lateFailed/max(late, 1))
	if p.Kind == proxies.Zonerouter {
		share.Target = result.AtMost(10)
		e.Add(p.Name, f.name+": home again after", "s", back...).Target = result.AtMost(35)
	}
	return ctx.Err()
}

// awaitHome returns the seconds until a run of requests stays in the zone, or none if it never does.
func (e *env) awaitHome(ctx context.Context, traffic *zonelab.Traffic, healed time.Duration) []float64 {
	const run = 20
	for ; ctx.Err() == nil && traffic.Elapsed() < healed+size(e, 40*time.Second, 0); time.Sleep(100 * time.Millisecond) {
		latest := traffic.Since(healed)
		latest = latest[max(len(latest)-run, 0):]
		if len(latest) == run && !slices.ContainsFunc(latest, func(r zonelab.Request) bool { return r.Zone != home }) {
			return []float64{(latest[run-1].Sent - healed).Seconds()}
		}
	}
	return nil
}
