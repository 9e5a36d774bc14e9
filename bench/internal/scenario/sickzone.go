package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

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
